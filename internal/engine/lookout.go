package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/backoff"
)

// longestStart is the longest pause in grants that opening waits out. A longer one is
// left to the callers, so that an application can start during it.
const longestStart = 3 * time.Second

// lookout keeps a link to a Store's server, and looks at the server through it.
type lookout struct {
	store  Store
	config Config
	latest atomic.Pointer[report]
}

// report is what the lookout knows. The first has neither a link nor a fault.
type report struct {
	link     *Link // nil unless one is up, and has had a good look
	view     View  // of that link's last good look
	fault    error // of the latest attempt to connect or look
	failures int   // of those attempts, in a row
	outdated chan struct{}
}

func newLookout(store Store, config Config) *lookout {
	o := &lookout{store: store, config: config}
	o.latest.Store(&report{outdated: make(chan struct{})})
	return o
}

func (o *lookout) publish(next report) {
	next.outdated = make(chan struct{})
	close(o.latest.Swap(&next).outdated)
}

// fail reports a fault, after which link may still be used unless it is nil. It returns
// the pause before the next attempt.
func (o *lookout) fail(link *Link, fault error) time.Duration {
	last := o.latest.Load()
	o.publish(report{link: link, view: last.view, fault: o.store.Explain(fault), failures: last.failures + 1})
	return backoff.Delay(last.failures + 1)
}

// run makes one link after another, until ctx ends.
func (o *lookout) run(ctx context.Context, e *Engine) {
	for {
		l := newLink(ctx, e)
		var err error
		l.conn, err = o.store.Connect(l)
		if err != nil {
			l.End(err)
		}
		o.keepLooking(l)
		pause := o.fail(nil, context.Cause(l.life))
		l.finish()
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// keepLooking returns when l has ended.
func (o *lookout) keepLooking(l *Link) {
	period := min(time.Second, o.config.Traits.Lease/8)
	for l.life.Err() == nil {
		view, err := l.conn.Look(l.life)
		pause := period
		switch {
		case l.life.Err() != nil:
		case err != nil:
			pause = min(period, o.fail(o.latest.Load().link, err))
		default:
			o.accept(l, view)
		}
		select {
		case <-l.life.Done():
		case <-l.lookNow:
		case <-time.After(pause):
		}
	}
}

func (o *lookout) accept(l *Link, view View) {
	isFirst := o.latest.Load().link == nil
	o.publish(report{link: l, view: view})
	if isFirst && !o.config.InspectOnly {
		l.Go(func() { l.hear(view) })
	}
	if view.Changed {
		l.engine.Recheck()
	}
}

// awaitReady returns nil once locks can be granted, or else the fault of the last of
// so many attempts. A refusal is not tried again.
func (o *lookout) awaitReady(ctx context.Context, attempts int) error {
	for {
		r := o.latest.Load()
		var pauseEnds <-chan time.Time
		switch pause := time.Until(r.view.GrantsFrom); {
		case r.link != nil && (pause <= 0 || pause > longestStart):
			return nil
		case r.link != nil:
			pauseEnds = time.After(pause)
		case r.failures >= attempts || errors.Is(r.fault, driver.ErrRefused):
			return r.fault
		}
		select {
		case <-r.outdated:
		case <-pauseEnds:
		case <-ctx.Done():
			if r.link != nil { // it is open, and callers will be told of the pause
				return nil
			}
			return errors.Join(notAnswered(ctx), r.fault)
		}
	}
}

func notAnswered(ctx context.Context) error {
	return fmt.Errorf("the server has not answered yet: %w", ctx.Err())
}

// use runs requests on the link that is up, with a context that also ends with that.
// If there is none, it returns why.
func (o *lookout) use(ctx context.Context, requests func(context.Context, *report) error) error {
	r := o.latest.Load()
	if r.link == nil && r.fault == nil {
		select {
		case <-r.outdated:
			r = o.latest.Load()
		case <-ctx.Done():
			return notAnswered(ctx)
		}
	}
	if r.link == nil {
		return r.fault
	}
	if !r.link.enter() {
		return o.explain(r.link, nil)
	}
	defer r.link.requests.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.link.life, cancel)()
	if err := requests(ctx, r); err != nil {
		return o.explain(r.link, err)
	}
	return nil
}

// explain prefers the cause of a link's end to what that did to a request.
func (o *lookout) explain(l *Link, err error) error {
	return o.store.Explain(cmp.Or(context.Cause(l.life), err))
}

// staleness returns why r is too old to give a useful lease, or nil.
func (o *lookout) staleness(r *report) error {
	if time.Until(r.view.Until) >= o.config.Traits.Lease/2 {
		return nil
	}
	return cmp.Or(r.fault, errors.New("the server has not been heard from lately"))
}

// pause returns why nothing may be granted yet, or nil.
func (o *lookout) pause(r *report) error {
	left := time.Until(r.view.GrantsFrom)
	if left <= 0 {
		return nil
	}
	return fmt.Errorf("%s has restarted, been replaced or lost data, and may have forgotten locks that are still held, so none is granted for another %v",
		o.config.Name, left.Round(100*time.Millisecond))
}
