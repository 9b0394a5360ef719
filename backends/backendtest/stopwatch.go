package backendtest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
)

// A promised time cannot be checked by the wall clock: a margin wide enough for
// a busy machine lets a backend that is seconds late pass. So time is counted in
// ticks, and between two ticks the operator takes a free lock. Whatever holds up
// this process or the server holds up the count too, and is not held against the
// backend. On an idle machine the count keeps up with the clock.
const (
	tick = 50 * time.Millisecond
	// margin is added to a promised time. It covers one poll by a waiter.
	margin = 500 * time.Millisecond
)

// awaitTick returns after a tick and a round trip to the store.
func (w *world) awaitTick(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(tick):
		_ = w.operator.Do(ctx, distlock.Name("stopwatch"), nothing, distlock.Wait(0)) // only its duration matters
	}
}

// pause lets d pass, and longer on a busy machine, so that what is under way in
// the store has had its chance to happen.
func (w *world) pause(d time.Duration) {
	for range d / tick {
		w.awaitTick(w.ctx)
	}
}

// within fails the test if do takes longer than was promised.
func (w *world) within(promised time.Duration, do func()) {
	w.Helper()
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	var ticks atomic.Int64
	w.background.Go(func() {
		for w.awaitTick(ctx); ctx.Err() == nil; w.awaitTick(ctx) {
			ticks.Add(1)
		}
	})
	do()
	if took := time.Duration(ticks.Load()) * tick; took > promised+margin {
		w.Fatalf("took at least %v, where %v is promised", took, promised)
	}
}

// notBefore fails the test if less than d has passed since start.
func (w *world) notBefore(start time.Time, d time.Duration) {
	w.Helper()
	if passed := time.Since(start); passed < d {
		w.Fatalf("happened after %v, and must not before %v", passed, d)
	}
}
