package zklock

import (
	"time"

	"github.com/distlock/distlock/internal/wake"
)

// indexRest is how many times as long as a listing took the index waits before the
// next, so that records which come and go all the time cost little.
const indexRest = 8

// index is a watched listing of the locks that have records. It spares every other
// lock the request for its own.
//
// The server sends a watch's event ahead of any answer or event that comes from a
// later change. So an index whose watch has not fired is as new as all else that
// the session knows.
type index struct {
	// sweepAt has each lock's escaped name, and when its records are next worth a sweep
	// by the server's clock. Only indexLoop changes it.
	sweepAt   map[string]time.Time
	current   bool
	changes   uint64        // counts calls of outdate, to catch one during a listing
	outdated  chan struct{} // asks indexLoop for a new listing
	listsOnce chan struct{} // tells onceSweepLoop that there is work
}

func (x *index) mayHave(name string) bool {
	_, listed := x.sweepAt[name]
	return listed || !x.current
}

func (x *index) outdate() {
	x.current = false
	x.changes++
	wake.Signal(x.outdated)
}

// indexLoop keeps the index current and sweeps, until the session is done.
func (s *session) indexLoop() {
	ticker := time.NewTicker(sweepPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-s.done:
			return
		case <-s.index.outdated:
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
	changes, needed := x.changes, s.isUp() && !x.current
	s.mu.Unlock()
	if !needed {
		return
	}
	names, err := s.server.WatchChildren(s.config.recordRoot())
	if err != nil {
		return
	}
	sweepAt := make(map[string]time.Time, len(names))
	for _, name := range names {
		if name == onceRootName {
			wake.Signal(x.listsOnce)
		} else {
			sweepAt[name] = x.sweepAt[name]
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	x.sweepAt, x.current = sweepAt, x.changes == changes
}
