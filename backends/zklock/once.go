package zklock

// Once's records are like HoldAtLeast's: nodes that expire, under a node for their lock.
// But they hold no lock and there may be millions, so they are not in the index. They
// are spread over shards below onceRoot, and only tickets with Once read them.
//
// No record's name is used twice, so a slow sweep cannot delete a newer one.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

const (
	onceSweepPeriod = 5 * time.Second
	// liveLockPause is a sweep's rest for each lock whose records it read in vain.
	liveLockPause = 10 * time.Millisecond
)

func (c *config) onceRoot() string { return c.recordDir(onceRootName) }

func (c *config) onceDir(lock string) string { return c.onceRoot() + "/" + onceName(lock) }

// unlessRecorded gives a ticket with Once its answer, unless its lock has a record. A
// holder writes its record before it deletes its node, so a session that has seen the
// node go also sees the record.
func (t *ticket) unlessRecorded(answer func()) {
	s, request := t.session(), t.request
	now := s.server.Now()
	s.backend.running.Go(func() {
		switch records, err := readRecords(s.server.Conn, s.config.onceDir(request.Lock)); {
		case err != nil:
			request.Listener.Failed(explain(fmt.Errorf("reading the record for Once: %w", err)))
		case slices.ContainsFunc(records, func(r record) bool { return !r.hasExpired(now) }):
			request.Listener.Failed(driver.ErrRecorded)
		default:
			answer()
		}
	})
}

// recordThenRelease blocks. The ticket may be another session's, or have no node.
func (s *session) recordThenRelease(request *driver.Ticket, keep time.Duration) {
	if err := s.remember(request.Lock, request.Remember); err != nil {
		request.Listener.Released(explain(fmt.Errorf("writing the record for Once under %q: %w", s.config.onceRoot(), err)))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backend.release(request, keep)
}

// remember makes whatever nodes the record needs, again if a sweep has just taken them.
func (s *session) remember(lock string, window time.Duration) error {
	dir, acl := s.config.onceDir(lock), s.config.acl
	node, data := fmt.Sprintf("%s/%016x", dir, rand.Uint64()), s.recordNote(0, window)
	for {
		_, err := s.server.Multi(&zk.CreateRequest{Path: dir, Acl: acl}, &zk.CreateRequest{Path: node, Data: data, Acl: acl})
		if errors.Is(err, zk.ErrNodeExists) {
			_, err = s.server.Conn.Create(node, data, zk.FlagPersistent, acl)
		}
		if !isMissing(err) {
			return err
		}
		shard := path.Dir(dir)
		if err := s.makeShared(s.config.recordRoot(), path.Dir(shard), shard); ignoreMissing(err) != nil {
			return err
		}
	}
}

// forget deletes a lock's records of Once.
func (s *session) forget(lock string) error {
	conn, dir := s.server.Conn, s.config.onceDir(lock)
	names, _, err := conn.Children(dir)
	if err != nil {
		return ignoreMissing(err)
	}
	for _, name := range names {
		if err := conn.Delete(dir+"/"+name, zksession.AnyVersion); ignoreMissing(err) != nil {
			return err
		}
	}
	return nil // a sweep takes dir
}

// onceSweepLoop sweeps from when the index lists onceRoot until that has gone.
func (s *session) onceSweepLoop() {
	for {
		select {
		case <-s.done:
			return
		case <-s.index.listsOnce:
		}
		for !s.sweepOnceRoot() {
			if !s.pause(onceSweepPeriod) {
				return
			}
		}
	}
}

// sweepOnceRoot reads every record, slowly, and reports whether onceRoot has gone. The
// order is random, so that processes share the work and short-lived ones do their part.
// A fault is left to the next sweep.
func (s *session) sweepOnceRoot() bool {
	conn, root := s.server.Conn, s.config.onceRoot()
	shards, _, err := conn.Children(root)
	if err != nil {
		return isMissing(err)
	}
	var live int64
	for _, i := range rand.Perm(len(shards)) {
		left := s.sweepShard(root + "/" + shards[i])
		live += left
		if !s.pause(time.Duration(left) * liveLockPause) {
			return false
		}
	}
	return live == 0 && ignoreMissing(conn.Delete(root, zksession.AnyVersion)) == nil
}

// sweepShard returns how many locks it has left there.
func (s *session) sweepShard(shard string) int64 {
	s.mu.Lock()
	estimate := s.server.Now()
	s.mu.Unlock()
	serverNow := sync.OnceValues(s.readClock)
	names, _, _ := s.server.Conn.Children(shard)
	var left atomic.Int64
	zksession.Pipeline(len(names), func(i int) {
		if next, err := s.sweepDir(shard+"/"+names[i], estimate, serverNow); err != nil || !next.IsZero() {
			left.Add(1)
		}
	})
	if left.Load() == 0 {
		_ = s.server.Conn.Delete(shard, zksession.AnyVersion) // it may be in use again
	}
	return left.Load()
}

// pause reports false if the session is done first.
func (s *session) pause(d time.Duration) bool {
	select {
	case <-s.done:
		return false
	case <-time.After(d):
		return true
	}
}
