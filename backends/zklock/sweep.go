package zklock

import (
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

const (
	sweepPeriod = time.Second
	// sweepRetry is long, since the usual fault is a record that only another user may delete.
	sweepRetry = time.Minute
)

// sweep deletes expired records, whoever wrote them.
func (s *session) sweep() {
	s.mu.Lock()
	up, estimate := s.isUp(), s.server.Now()
	s.mu.Unlock()
	if !up {
		return
	}
	var due []string
	for name, at := range s.index.sweepAt {
		if !at.After(estimate) {
			due = append(due, name)
		}
	}
	// The estimate may be our own clock, and ahead. Only the server's may condemn a record.
	serverNow := sync.OnceValues(s.readClock)
	zksession.Pipeline(len(due), func(i int) {
		next, err := s.sweepDir(s.config.recordDir(due[i]), estimate, serverNow)
		if err != nil {
			next = estimate.Add(sweepRetry)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.index.sweepAt[due[i]] = next
	})
}

// sweepDir returns when the first record that is left expires, or zero.
func (s *session) sweepDir(dir string, estimate time.Time, serverNow func() (time.Time, error)) (time.Time, error) {
	conn, now := s.server.Conn, estimate
	records, err := readRecords(conn, dir)
	if err == nil && slices.ContainsFunc(records, func(r record) bool { return r.hasExpired(estimate) }) {
		now, err = serverNow()
	}
	if err != nil {
		return time.Time{}, err
	}
	var left []time.Time
	for _, r := range records {
		if !r.hasExpired(now) {
			left = append(left, r.expiry())
			continue
		}
		// The version spares a record that its owner has just extended.
		err := conn.Delete(dir+"/"+r.name, r.stat.Version)
		if zksession.Ignore(err, zk.ErrNoNode, zk.ErrBadVersion) != nil {
			return time.Time{}, err
		}
	}
	if len(left) > 0 {
		return slices.MinFunc(left, time.Time.Compare), nil
	}
	return time.Time{}, zksession.Ignore(conn.Delete(dir, zksession.AnyVersion), zk.ErrNoNode, zk.ErrNotEmpty)
}

// readClock has the server stamp a node that lives only within one Multi.
func (s *session) readClock() (time.Time, error) {
	node := s.probePath()
	results, err := s.server.Multi(
		&zk.CreateRequest{Path: node, Acl: s.config.acl, Flags: zk.FlagEphemeral},
		&zk.SetDataRequest{Path: node, Version: zksession.AnyVersion},
		&zk.DeleteRequest{Path: node, Version: zksession.AnyVersion})
	if err != nil {
		return time.Time{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server.SetClock(results[1].Stat.Mtime)
	return s.server.Now(), nil
}
