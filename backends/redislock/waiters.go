package redislock

import (
	"time"

	"github.com/distlock/distlock/internal/list"
)

// A process shows that it is alive with one heartbeat for each lock that it waits
// for, however many tickets it has there. The heartbeat is a claim of its oldest
// ticket, which is the first whose time can come, so it is also the poll that
// makes up for a lost wake-up.
const (
	// A waiter is dead once its process has been silent for liveness. With one
	// heartbeat to notice, the dead delay the living by under 2 s.
	liveness  = 1500 * time.Millisecond
	heartbeat = 400 * time.Millisecond
	// pollPeriod replaces heartbeat while no wake-up can arrive.
	pollPeriod = 50 * time.Millisecond
)

// waitList is a Backend's waiting tickets on one lock, in the order of its queue.
type waitList = list.List[ticket]

// keepWaiting notes that t waits. If t had lost its place and is now at the back,
// it returns the ticket that has become the oldest.
func (b *Backend) keepWaiting(t *ticket, requeued bool) (successor *ticket) {
	waits := b.waits[t.Lock]
	switch {
	case waits == nil:
		waits = new(waitList)
		b.waits[t.Lock] = waits
		b.layout.waitsChanged(t)
	case !t.place.Linked():
	case !requeued:
		return nil
	default:
		waits.Remove(&t.place)
		successor = waits.Front()
	}
	waits.Push(&t.place, t)
	return successor
}

// stopWaiting returns the oldest ticket that still waits for t's lock, if any.
func (b *Backend) stopWaiting(t *ticket) (successor *ticket) {
	if !t.place.Linked() {
		return nil
	}
	waits := b.waits[t.Lock]
	if waits.Remove(&t.place); waits.Len() == 0 {
		delete(b.waits, t.Lock)
		b.layout.waitsChanged(nil)
	}
	return waits.Front()
}

func (b *Backend) keepWaitersAlive() {
	ticks := time.NewTicker(heartbeat)
	defer ticks.Stop()
	for {
		select {
		case <-b.life.Done():
			return
		case <-ticks.C:
		}
		b.pollWaiters()
		if b.layout.isDeaf() {
			ticks.Reset(pollPeriod)
		} else {
			ticks.Reset(heartbeat)
		}
	}
}

// oldestWaiters returns one ticket for each lock that is waited for.
func (b *Backend) oldestWaiters() []*ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	oldest := make([]*ticket, 0, len(b.waits))
	for _, waits := range b.waits {
		oldest = append(oldest, waits.Front())
	}
	return oldest
}

func (b *Backend) pollWaiters() {
	for _, t := range b.oldestWaiters() {
		t.request(verbHeartbeat)
	}
}

// recheck makes up for whatever happened while the Backend was not connected.
func (b *Backend) recheck() {
	b.pollWaiters()
	for _, t := range b.snapshot(func(t *ticket) bool { return t.granted }) {
		t.request(verbRenew)
	}
}
