package engine

import (
	"context"
	"time"

	"github.com/distlock/distlock/internal/list"
)

// An Engine shows that it is alive with one heartbeat for each lock that it waits
// for, however many tickets it has there. The heartbeat is a claim of its oldest
// ticket, which is the first that can be granted, so it is also the poll that
// makes up for a lost wake-up.
const (
	// Liveness is how long a store keeps the waiting tickets of a silent owner. With
	// one heartbeat for others to notice, the dead delay the living by under 2 s.
	Liveness = 1500 * time.Millisecond

	heartbeatPeriod = 400 * time.Millisecond
	// pollPeriod replaces heartbeatPeriod while no wake-up can arrive.
	pollPeriod = 50 * time.Millisecond
)

// placeWaiter puts t where the store says that it waits. If t had been dropped
// and is now at the back, the others may have been too, so it returns the oldest
// of them to be polled.
func (e *Engine) placeWaiter(t *ticket, outcome Outcome) (oldest *ticket) {
	waiters := e.waiters[t.op.Lock]
	switch {
	case waiters == nil:
		waiters = new(list.List[ticket])
		e.waiters[t.op.Lock] = waiters
		e.noteAwaited(t.op.Lock, true)
	case t.place != nil && outcome == Queued:
		waiters.Remove(t.place)
		t.place = nil
		oldest = waiters.Front()
	}
	if t.place == nil {
		t.place = new(list.Node[ticket])
		waiters.Push(t.place, t)
	}
	return oldest
}

// removeWaiter returns the oldest of those that t leaves waiting, if it waited.
func (e *Engine) removeWaiter(t *ticket) (oldest *ticket) {
	if t.place == nil {
		return nil
	}
	waiters := e.waiters[t.op.Lock]
	waiters.Remove(t.place)
	t.place = nil
	if waiters.Len() == 0 {
		delete(e.waiters, t.op.Lock)
		e.noteAwaited(t.op.Lock, false)
	}
	return waiters.Front()
}

func (e *Engine) noteAwaited(lock string, awaited bool) {
	if e.config.OnAwaited != nil {
		e.config.OnAwaited(lock, awaited)
	}
}

func (e *Engine) sendHeartbeats(ctx context.Context) {
	ticks := time.NewTicker(heartbeatPeriod)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		}
		e.pollWaiters()
		if e.transport.Deaf() {
			ticks.Reset(pollPeriod)
		} else {
			ticks.Reset(heartbeatPeriod)
		}
	}
}

func (e *Engine) pollWaiters() {
	e.mu.Lock()
	oldest := make([]*ticket, 0, len(e.waiters))
	for _, waiters := range e.waiters {
		oldest = append(oldest, waiters.Front())
	}
	e.mu.Unlock()
	for _, t := range oldest {
		t.request(Heartbeat)
	}
}
