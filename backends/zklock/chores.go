package zklock

import (
	"time"

	"github.com/distlock/distlock/backends/driver"
)

const chorePeriod = 100 * time.Millisecond

// chores is the work that a session puts off for a moment, in the hope that it
// will not be needed. One ticker serves it all.
type chores struct {
	holders delayed[*ticket] // to be watched, if they still hold
	idle    delayed[*queue]  // to have their parents deleted, if nobody has come
	stalled delayed[*queue]  // to try a failed request again
	// expiries has the queues that wait for a record, and when it expires by the server's clock.
	expiries map[*queue]time.Time
}

// delayed gives back what it is given after two to three periods.
type delayed[T any] struct{ newest, middle, oldest []T }

func (d *delayed[T]) add(item T) { d.newest = append(d.newest, item) }

func (d *delayed[T]) advance() []T {
	due := d.oldest
	*d = delayed[T]{middle: d.newest, oldest: d.middle}
	return due
}

// choreLoop returns when the session is done.
func (s *session) choreLoop() {
	ticker := time.NewTicker(chorePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-s.done:
			return
		case <-ticker.C:
			s.doChores()
		}
	}
}

func (s *session) doChores() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.chores.holders.advance() {
		t.holdHasLasted()
	}
	for _, q := range s.chores.idle.advance() {
		q.idleness = q.idleness.after(momentPassed)
		q.settle()
	}
	for _, q := range s.chores.stalled.advance() {
		q.step = noStep
		q.settle()
	}
	for q, expiry := range s.chores.expiries {
		if !s.server.Now().Before(expiry) {
			q.forgetRecords()
			q.settle()
		}
	}
	drainOverdue := s.isDraining() && time.Now().After(s.drainBy)
	unneeded := s != s.backend.current && len(s.queues) == 0
	if drainOverdue || unneeded {
		s.server.End(driver.ErrClosed)
	}
}
