package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock"
)

// call is an Acquire in the background. The world releases its lock at the end.
type call struct {
	world  *world
	cancel context.CancelFunc
	done   chan struct{}
	lock   *distlock.Lock
	err    error
}

// start begins a call that by default waits for ever.
func (p *process) start(key distlock.Key, opts ...distlock.Option) *call {
	w := p.world
	ctx, cancel := context.WithCancel(w.ctx)
	c := &call{world: w, cancel: cancel, done: make(chan struct{})}
	w.calls = append(w.calls, c)
	w.background.Go(func() {
		defer close(c.done)
		c.lock, c.err = p.Acquire(ctx, key, append([]distlock.Option{distlock.Wait(distlock.Forever)}, opts...)...)
	})
	return c
}

// ends waits for the call to return an error that matches target.
func (c *call) ends(target error) {
	c.world.Helper()
	select {
	case <-c.done:
		c.world.want(c.err, target)
	case <-time.After(patience):
		c.world.Fatalf("a caller still waits after %v", patience)
	}
}

// enters waits for the call to get its lock.
func (c *call) enters() *distlock.Lock {
	c.world.Helper()
	c.ends(nil)
	return c.lock
}

// passes waits for the call to get its lock, and releases that.
func (c *call) passes() {
	c.world.Helper()
	c.world.must(c.enters().Release())
}

// waits fails the test if the call has returned.
func (c *call) waits() {
	c.world.Helper()
	select {
	case <-c.done:
		c.world.Fatalf("a caller who should be waiting returned, with error %v", c.err)
	default:
	}
}

// staysOut fails the test if the call returns within a moment.
func (c *call) staysOut() {
	c.world.Helper()
	c.world.pause(moment)
	c.waits()
}

func (p *process) hold(key distlock.Key, opts ...distlock.Option) *distlock.Lock {
	p.world.Helper()
	return p.start(key, opts...).enters()
}

// visit takes key, releases it, and returns the token that it had.
func (p *process) visit(key distlock.Key, opts ...distlock.Option) int64 {
	w := p.world
	w.Helper()
	lock := p.hold(key, opts...)
	token := w.token(lock.Context(), key)
	w.must(lock.Release())
	return token
}

// try makes one attempt that the store answers. On a loaded machine an answer
// can miss the allowance, and ErrUnavailable is then right but tells us nothing.
func (p *process) try(key distlock.Key, opts ...distlock.Option) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		start := time.Now()
		err = p.Do(p.world.ctx, key, nothing, append([]distlock.Option{distlock.Wait(0)}, opts...)...)
		if !errors.Is(err, distlock.ErrUnavailable) || time.Since(start) < allowance/2 {
			break
		}
		// The unanswered attempt must be gone before the next.
		time.Sleep(allowance)
	}
	return err
}

func (p *process) findsBusy(key distlock.Key, opts ...distlock.Option) {
	p.world.Helper()
	p.world.want(p.try(key, opts...), distlock.ErrBusy)
}

// findsFreeAfter checks that key is free the instant that release returns,
// unless release took so long that it stopped waiting for the store.
func (p *process) findsFreeAfter(key distlock.Key, release func()) {
	p.world.Helper()
	start := time.Now()
	release()
	if time.Since(start) > allowance/2 {
		p.start(key).passes()
		return
	}
	p.world.must(p.try(key))
}
