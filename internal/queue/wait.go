package queue

import (
	"context"
	"math"
	"time"
)

// Deadline is when a wait is over, on a Table's clock.
type Deadline moment

// Never is the Deadline of a wait that only its context can end.
const Never Deadline = math.MaxInt64

// After returns the Deadline that is d from now.
func (t *Table) After(d time.Duration) Deadline { return Deadline(t.now() + d) }

// wait is a blocked caller. They are reused, so blocking allocates nothing.
type wait struct {
	alarm
	hold   *Hold
	cutoff moment        // the end of the allowance
	over   chan struct{} // gets exactly one value for each use
}

// block returns when h is no longer waiting or leaving.
func (h *Hold) block(ctx context.Context, deadline moment, overtime time.Duration) {
	s := h.lane.shard
	s.mu.Lock()
	if h.state != waiting && h.state != leaving {
		s.mu.Unlock()
		return
	}
	w, _ := s.waits.Get().(*wait)
	h.wait, w.hold = w, h
	if deadline != moment(Never) {
		w.cutoff = deadline + allowance
		due := deadline + overtime
		if h.overdue != nil || h.state == leaving {
			due = w.cutoff
		}
		s.setAlarm(w, due)
	}
	s.mu.Unlock()

	if ended := ctx.Done(); ended == nil {
		<-w.over
	} else {
		select {
		case <-w.over:
		case <-ended:
			why := ctx.Err()
			s.mu.Lock()
			h.abandon(why)
			s.unlock()
			<-w.over
		}
	}
	w.hold = nil
	s.waits.Put(w)
}

// ring implements sleeper. It ends the wait, and the second time the allowance.
func (w *wait) ring(moment) {
	h := w.hold
	if h.state == waiting && h.overdue == nil {
		h.lane.shard.setAlarm(w, w.cutoff)
		h.lane.markOverdue(h)
		h.lane.settle()
	} else {
		h.abandon(h.lane.explainSilence())
	}
}

// signal moves h on, and wakes its caller if that is blocked.
func (h *Hold) signal(state holdState) {
	if h.state = state; h.wait != nil {
		h.lane.shard.stopAlarm(&h.wait.alarm)
		h.wait.over <- struct{}{}
		h.wait = nil
	}
}
