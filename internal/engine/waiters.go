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
	// pollPeriod replaces the other periods while no wake-up can arrive.
	pollPeriod = 50 * time.Millisecond
)

// waiters are an Engine's waiting tickets on one lock, in the order of the store's queue.
type waiters struct {
	list.List[ticket]
	node list.Node[waiters] // in the Engine's awaited

	// aliveUntil is until when the store is known to keep the oldest in its place. It is
	// zero while only the answer to a claim can show that.
	aliveUntil moment
	// quiet says that the latest KeepAlive, sent at askedAt, found nothing for a heartbeat to do.
	quiet   bool
	askedAt moment
	// quietTimes counts how often one has, and checkAt is the count from which
	// the lock is due a Heartbeat all the same.
	quietTimes, checkAt int64
}

// placeWaiter puts t where the store says that it waits. If t had been dropped
// and is now at the back, the others may have been too, so it returns the oldest
// of them to be polled.
func (e *Engine) placeWaiter(t *ticket, r *Result) (oldest *ticket) {
	w := e.waiters[t.op.Lock]
	switch {
	case w == nil:
		w = new(waiters)
		e.waiters[t.op.Lock] = w
		e.awaited.PushFront(&w.node, w)
		e.noteAwaited(t.op.Lock, true)
	case t.place != nil && r.Outcome == Queued:
		w.Remove(t.place)
		t.place = nil
		oldest, w.aliveUntil = w.Front(), 0
	}
	if t.place == nil {
		t.place = new(list.Node[ticket])
		w.Push(t.place, t)
	}
	if w.Front() == t {
		w.aliveUntil = r.Lease.Start.Sub(e.epoch) + Liveness
	}
	return oldest
}

// removeWaiter returns the oldest of those that t leaves waiting, if it waited.
func (e *Engine) removeWaiter(t *ticket) (oldest *ticket) {
	if t.place == nil {
		return nil
	}
	w := e.waiters[t.op.Lock]
	w.Remove(t.place)
	t.place = nil
	if w.Len() == 0 {
		delete(e.waiters, t.op.Lock)
		e.awaited.Remove(&w.node)
		e.noteAwaited(t.op.Lock, false)
	}
	return w.Front()
}

// doubtWaiters has heartbeats go to a lock until one is answered. KeepAlive cannot take their
// place, since it would find a waiter that has been granted unawares to be behind a holder.
func (e *Engine) doubtWaiters(lock string) {
	if w := e.waiters[lock]; w != nil {
		w.quiet, w.aliveUntil = false, 0
	}
}

func (e *Engine) noteAwaited(lock string, awaited bool) {
	if e.config.OnAwaited != nil {
		e.config.OnAwaited(lock, awaited)
	}
}

func (e *Engine) sendHeartbeats(ctx context.Context) {
	e.repeat(ctx, heartbeatPeriod, func() {
		due := 0
		e.pollWaiters(func(w *waiters) bool {
			if w.quiet {
				return false
			}
			due++
			return e.config.KeepAlive == nil || due <= mostPrecautions
		})
	})
}

// repeat calls do once a period until ctx ends, or more often while no wake-up can arrive.
func (e *Engine) repeat(ctx context.Context, period time.Duration, do func()) {
	next := time.NewTimer(period)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
		}
		if e.transport.Deaf() {
			next.Reset(pollPeriod)
		} else {
			next.Reset(period)
		}
		do()
	}
}

// pollWaiters sends a heartbeat for each lock that isDue accepts, under the mutex.
func (e *Engine) pollWaiters(isDue func(*waiters) bool) {
	var oldest []*ticket
	e.mu.Lock()
	for w := range e.awaited.All() {
		if isDue(w) {
			oldest = append(oldest, w.Front())
		}
	}
	e.mu.Unlock()
	poll(oldest)
}

func poll(tickets []*ticket) {
	for _, t := range tickets {
		t.request(Heartbeat)
	}
}
