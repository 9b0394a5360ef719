package zklock

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/internal/wake"
)

const (
	sweepPeriod = time.Second
	// indexRest is how many times as long as a listing took the index waits before
	// the next, so that records which come and go all the time cost little.
	indexRest = 8
)

// index is a watched listing of the locks that have records. It spares every other
// lock the request for its own.
//
// The server sends a watch's event ahead of any answer or event that comes from a
// later change. So an index whose watch has not fired is as new as all else that
// the session knows.
type index struct {
	// locks says when each lock's records are next worth a sweep, by the server's clock.
	locks   map[string]time.Time
	current bool
	watched bool          // the server may have our watch
	changes uint64        // counts calls of outdate
	wake    chan struct{} // asks for a new listing
}

func (x *index) mayHave(name string) bool {
	_, listed := x.locks[name]
	return listed || !x.current
}

func (x *index) outdate() {
	x.current = false
	x.changes++
	wake.Signal(x.wake)
}

func (s *session) indexFired() {
	s.mu.Lock()
	defer s.unlock()
	s.index.watched = false
	s.index.outdate()
}

// indexLoop keeps the index current and sweeps, until the session is done.
func (s *session) indexLoop() {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-s.done:
			return
		case <-s.index.wake:
		case <-ticker.C:
			s.sweep()
		}
		start := time.Now()
		s.refreshIndex()
		select {
		case <-s.done:
		case <-time.After(min(indexRest*time.Since(start), sweepPeriod)):
		}
	}
}

// refreshIndex leaves a fault to the next tick. Until then, locks read their own records.
func (s *session) refreshIndex() {
	x := &s.index
	s.mu.Lock()
	changes, needed := x.changes, s.up && !x.current
	x.watched = x.watched || needed
	s.unlock()
	if !needed {
		return
	}
	names, err := watchChildren(s.conn, s.recordRoot())
	if err != nil {
		return
	}
	locks := make(map[string]time.Time, len(names))
	for _, name := range names {
		locks[name] = x.locks[name] // only this goroutine changes them
	}
	s.mu.Lock()
	defer s.unlock()
	x.locks, x.current = locks, x.changes == changes
}

// watchChildren lists a node's children and watches them, or else its creation.
func watchChildren(conn *zk.Conn, path string) ([]string, error) {
	for {
		names, _, _, err := conn.ChildrenW(path)
		if !errors.Is(err, zk.ErrNoNode) {
			return names, err
		}
		if exists, _, _, err := conn.ExistsW(path); err != nil || !exists {
			return nil, err
		}
	}
}

// sweep deletes expired records, whoever wrote them.
func (s *session) sweep() {
	s.mu.Lock()
	locks, up, now := s.index.locks, s.up, s.clock.now()
	s.unlock()
	due := slices.DeleteFunc(slices.Collect(maps.Keys(locks)), func(name string) bool { return locks[name].After(now) })
	if !up || len(due) == 0 {
		return
	}
	// Our own clock may be ahead, so only the server's may condemn a record.
	serverNow := sync.OnceValues(s.readClock)
	next := make([]time.Time, len(due))
	pipeline(len(due), func(i int) { next[i] = s.sweepLock(s.recordDir(due[i]), now, serverNow) })
	s.mu.Lock()
	defer s.unlock()
	for i, name := range due {
		locks[name] = next[i]
	}
}

// sweepLock returns when dir is next worth a sweep.
func (s *session) sweepLock(dir string, estimate time.Time, serverNow func() (time.Time, error)) time.Time {
	const afterFault = time.Minute
	records, err := readRecords(s.conn, dir)
	var left []time.Time
	for _, r := range records {
		now := estimate
		if err == nil && !now.Before(r.expiry()) {
			now, err = serverNow()
		}
		if now.Before(r.expiry()) {
			left = append(left, r.expiry())
		} else if err == nil {
			err = ignore(s.conn.Delete(dir+"/"+r.name, r.stat.Version), zk.ErrNoNode, zk.ErrBadVersion)
		}
	}
	if err == nil && len(left) == 0 {
		err = ignore(s.conn.Delete(dir, -1), zk.ErrNoNode, zk.ErrNotEmpty)
	}
	switch {
	case err != nil:
		return estimate.Add(afterFault)
	case len(left) > 0:
		return slices.MinFunc(left, time.Time.Compare)
	}
	return estimate
}
