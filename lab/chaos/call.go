package main

import (
	"context"
	"errors"
	"log"
	"runtime"
	"sync"
	"time"

	"github.com/distlock/distlock"
)

// checkPeriod is how often a holder looks at its lock.
const checkPeriod = 10 * time.Millisecond

// call carries out a plan in a worker, and records what it sees.
type call struct {
	plan
	worker  *worker
	outer   *record // the call that this one re-enters
	records []record
	ran     bool
	sawLoss bool
	verdict outcome // set by plan.enter for an error that not every release has
}

func (w *worker) call(ctx context.Context, p plan, outer *record) {
	c := call{plan: p, worker: w, outer: outer, records: w.journal.reserve(len(p.locks))}
	keys, asked := make([]distlock.Key, len(p.locks)), now()
	for i, lock := range p.locks {
		keys[i] = lock.key()
		c.records[i] = record{asked: asked, worker: w.ID, limit: p.style.limit(), lock: lock, style: p.style, nested: outer != nil, extra: i > 0}
	}
	didPanic, err := c.make(ctx, distlock.All(keys...))
	how, ended := c.judge(didPanic, err), now()
	if how == unfinished {
		log.Printf("%v: ran=%t sawLoss=%t, and Do returned %v", keys, c.ran, c.sawLoss, err)
		c.records[0].breach = wrongError
	}
	for i := range c.records {
		c.records[i].outcome, c.records[i].ended = how, ended
	}
}

// make takes key as the plan says, and runs section.
func (c *call) make(ctx context.Context, key distlock.Key) (didPanic bool, err error) {
	if c.enter != nil {
		return c.attempt(ctx, func(ctx context.Context) error { return c.enter(ctx, c) })
	}
	return c.do(ctx, c.worker.locks, key, c.section)
}

// judge returns unfinished for a result that does not fit what the function saw.
func (c *call) judge(didPanic bool, err error) outcome {
	switch {
	case didPanic:
		return panicked
	case c.ran && c.panics:
		return unfinished
	case c.verdict != unfinished:
		return c.verdict
	case c.ran && errors.Is(err, distlock.ErrLost) && c.style == leased:
		return leaseOver
	case c.ran && errors.Is(err, distlock.ErrLost):
		return lost
	case c.ran && err == nil && !c.sawLoss:
		return released
	case c.ran:
		return unfinished
	case errors.Is(err, distlock.ErrBusy):
		return busy
	case errors.Is(err, distlock.ErrUnavailable):
		return unavailable
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return canceled
	default:
		return unfinished
	}
}

// section is the guarded function.
func (c *call) section(ctx context.Context) {
	c.ran = true
	for i := range c.records {
		// An error is a loss, which look finds too, or else leaves a token of 0 for the checker.
		c.records[i].token, _ = distlock.Token(ctx, c.records[i].lock.key())
	}
	if !c.look(ctx) {
		return
	}
	first := &c.records[0]
	if c.outer != nil && first.token != c.outer.token {
		first.breach = changedToken
	}
	switch {
	case c.style == reentrant:
		var nested sync.WaitGroup
		for range 2 {
			nested.Go(func() { c.worker.call(ctx, plan{locks: c.locks, wait: time.Second}, first) })
		}
		nested.Wait()
	case first.limit == 1:
		c.increment(ctx)
	default:
		c.linger(ctx)
	}
	if c.look(ctx) && first.fenced {
		first.breach = fencedWhileLive
	}
}

// increment writes even after a loss, as a paused holder would. Only the token
// then stands between it and a lost update.
func (c *call) increment(ctx context.Context) {
	register, values, accepted := c.worker.register, make([]int64, len(c.records)), true
	for i, r := range c.records {
		value, ok := register.read(r.lock, r.token)
		values[i], accepted = value, accepted && ok
	}
	c.linger(ctx)
	for i, r := range c.records {
		accepted = register.write(r.lock, r.token, values[i]+1) && accepted
	}
	c.records[0].fenced = !accepted
}

// linger holds on for the planned time. It ignores the caller's cancellation,
// which must not release the lock.
func (c *call) linger(ctx context.Context) {
	runtime.Gosched() // even the briefest hold gives a rival its chance
	for end := time.Now().Add(c.hold); time.Until(end) > 0 && !c.worker.draining.Load() && c.look(ctx); {
		time.Sleep(min(time.Until(end), checkPeriod))
	}
}

// look reports whether the lock is good, and notes it if so. The clock is read
// first: a pause after the check must not stretch the holder's life.
func (c *call) look(ctx context.Context) bool {
	t := now()
	if distlock.Check(ctx) != nil || errors.Is(context.Cause(ctx), distlock.ErrLost) {
		if c.sawLoss = true; ctx.Err() == nil {
			c.records[0].breach = untoldLoss
		}
		return false
	}
	for i := range c.records {
		r := &c.records[i]
		if r.entered == 0 {
			r.entered = t
		}
		r.good = t
		c.worker.journal.served[r.lock].Store(int64(t))
	}
	return true
}
