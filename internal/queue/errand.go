package queue

import (
	"context"
	"runtime"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// A caller with one lock to take or free has nothing to do but wait for the store. So
// it carries the request there itself, if the backend is a driver.Courier.

// Take is Join and then Await.
func (t *Table) Take(ctx context.Context, h *Hold, want Want, deadline Moment, overtime time.Duration) error {
	s := t.shardOf(want.Lock)
	s.mu.Lock()
	s.join(h, want)
	if errand := s.unlockWith(t.courier); errand != nil {
		t.run(ctx, errand, min(t.Now(), deadline))
	}
	return h.Await(ctx, deadline, overtime)
}

// Free is Leave and then AwaitRelease.
func (h *Hold) Free(ended Moment) {
	if h.group == nil {
		return
	}
	s := h.group.shard
	s.mu.Lock()
	held := h.ticket
	h.leave(ended)
	if h.state != leaving { // there is no release to wait for
		yields := held != nil && held.hasBusyHeir(ended)
		s.unlock()
		if yields {
			// The heir is next to run on this thread, and until it does the lock stands idle.
			// sync.Mutex yields in the same way when it passes to a waiter.
			runtime.Gosched()
		}
		return
	}
	if errand := s.unlockWith(s.table.courier); errand != nil {
		s.table.run(context.Background(), errand, ended)
	}
	h.AwaitRelease(ended)
}

// run keeps its caller for no longer than the allowance after since.
func (t *Table) run(ctx context.Context, errand driver.Errand, since Moment) {
	errand.Run(ctx, t.epoch.Add(since+allowance))
}
