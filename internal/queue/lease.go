package queue

import (
	"errors"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/backoff"
)

// evictionGrace is how long holders have to return once the store has said that
// their lock is gone or broken. After it, a stuck holder no longer blocks others.
const evictionGrace = time.Second

var errLapsed = errors.New("its lease could not be renewed in time")

// lease is when a granted ticket needs attention. A zero ttl never does.
type lease struct {
	ttl      time.Duration
	deadline moment // when the holders are told, a tenth before the store may move on
	alarm
}

// extend takes in a lease from the store, and plans the next renewal.
func (t *ticket) extend(l driver.Lease, now moment) {
	if l.TTL <= 0 {
		return
	}
	start := l.Start.Sub(t.lane.shard.epoch)
	t.ttl = l.TTL
	t.deadline = max(t.deadline, start+l.TTL-l.TTL/10)
	// Renewals fall on a grid, so that those of many tickets share a batch.
	t.plan(max((start + l.TTL/4).Truncate(l.TTL/64), now+l.TTL/16))
}

func (t *ticket) plan(due moment) {
	t.lane.shard.setAlarm(t, min(due, t.deadline))
}

// ring implements sleeper.
func (t *ticket) ring(now moment) {
	if t.checkDeadline(now); t.state == granted {
		t.plan(t.deadline)
		t.ask()
	}
}

// Renewed implements driver.Listener.
func (t *ticket) Renewed(l driver.Lease) {
	s := t.lane.shard
	s.mu.Lock()
	defer s.unlock()
	if t.state == granted {
		t.asking, t.failures = false, 0
		t.extend(l, s.now())
	}
}

func (t *ticket) renewalFailed(err error) {
	s := t.lane.shard
	t.asking = false
	if t.failures++; t.failures == 1 {
		s.warn("distlock: a renewal failed, and is being retried", t.Lock, err)
	}
	if t.ttl > 0 {
		t.plan(s.now() + min(backoff.Delay(int(t.failures)), t.ttl/16))
	}
}

// checkDeadline ends a hold whose lease has run out. The ticket is not released
// until its holders return, since it may yet protect them.
func (t *ticket) checkDeadline(now moment) {
	if t.state == granted && t.ttl > 0 && now >= t.deadline {
		t.lose(errLapsed)
	}
}

func (t *ticket) lose(why error) {
	t.detach()
	t.state = lost
	for h := range t.holds.All() {
		h.owner.Lose(t.Lock, why)
	}
	t.lane.shard.warn("distlock: a lock was lost", t.Lock, why)
	t.lane.settle()
}

// Lost implements driver.Listener.
func (t *ticket) Lost(why error) {
	s := t.lane.shard
	s.mu.Lock()
	defer s.unlock()
	switch t.state {
	case pending:
		// Lost has overtaken Granted, which must not let anyone in when it comes.
		t.release()
		t.lane.fail(why)
	case granted:
		t.lose(why)
	default:
	}
	if t.state != lost {
		return
	}
	t.keepUntil = 0
	time.AfterFunc(evictionGrace, func() {
		s.mu.Lock()
		defer s.unlock()
		for h := range t.holds.All() {
			t.holds.Remove(&h.node)
			h.state = evicted
		}
		t.release()
	})
}
