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
	idle    delayed[*queue]  // to be swept, if nobody has come
	stalled delayed[*queue]  // to try a failed request again
	drainBy time.Time
	// expiries has the queues that wait for a record, and when it expires by the server's clock.
	expiries map[*queue]time.Time
}

// delayed gives back what it is given after two to three periods.
type delayed[T any] [3][]T

func (d *delayed[T]) add(item T) { d[0] = append(d[0], item) }

func (d *delayed[T]) advance() []T {
	due := d[2]
	*d = delayed[T]{nil, d[0], d[1]}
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
	defer s.unlock()
	for _, t := range s.holders.advance() {
		t.settleIn()
	}
	for _, q := range s.idle.advance() {
		q.checkIdle()
	}
	for _, q := range s.stalled.advance() {
		q.stalled = false
		q.settle()
	}
	for q, expiry := range s.expiries {
		if !s.clock.now().Before(expiry) {
			q.forgetRecords()
			q.settle()
		}
	}
	s.checkSilence()
	if s.draining && time.Now().After(s.drainBy) || s != s.current && len(s.queues) == 0 {
		s.end(driver.ErrClosed)
	}
}
