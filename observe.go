package distlock

import (
	"context"
	"errors"
	"time"
)

// Observer is told of every call of a Locker, and must be safe for concurrent use.
// Package otellock has one for OpenTelemetry.
//
// Each call gets Waiting, then Acquired if it takes its lock, then Done. Each
// method is given the context that the one before it returned, which must derive
// from the one that it was given. The holder's context derives from Acquired's,
// except in a batch, whose function is given none of its callers' values.
type Observer interface {
	Waiting(ctx context.Context, e Event) context.Context
	Acquired(ctx context.Context, e Event) context.Context
	Done(ctx context.Context, e Event)
}

// Tracer is an Observer that knows a call's trace, as package otellock's does.
type Tracer interface {
	// TraceID returns the id of ctx's trace, or "". It is asked only about a hold that
	// lasts, from another goroutine. It must return at once, and not call the Locker.
	TraceID(ctx context.Context) string
}

// Event is what is known so far of one call.
type Event struct {
	Key  Key
	Mode Mode // for a set, the strictest of its locks' modes
	Kind Kind
	// Shown is Locker.Show of Key, if the Locker shows any values, and otherwise empty.
	Shown string

	Entered   time.Time     // from Acquired on
	Waited    time.Duration // from Acquired on, and for a refusal
	Reentered bool          // from Acquired on: the context held all of Key already
	Batch     int           // from Acquired on: how many callers of WrapBatch entered together, or 0

	// These are set for Done.
	Outcome Outcome
	Held    time.Duration
	Err     error // the refusal or the loss, never the function's own error
}

// Kind is what a call is for, in a word that suits a metric's label.
type Kind string

// A call has the first of these that fits.
const (
	KindLeader Kind = "leader" // a term of Lead
	KindOnce   Kind = "once"   // it is under Once, as a scheduled job is
	KindCall   Kind = "call"
)

func kindOf(key Key, s settings) Kind {
	switch {
	case s.leads:
		return KindLeader
	case s.once > 0 || key.hasOnce():
		return KindOnce
	}
	return KindCall
}

// Outcome is how a call ended, in a word that suits a metric's label.
type Outcome string

// The first two outcomes are those of a call that held its lock.
const (
	OutcomeReleased    Outcome = "released"
	OutcomeLost        Outcome = "lost"
	OutcomeBusy        Outcome = "busy"
	OutcomeDuplicate   Outcome = "duplicate"
	OutcomeUnavailable Outcome = "unavailable"
	OutcomeCanceled    Outcome = "canceled" // the caller's context ended
	OutcomeInvalid     Outcome = "invalid"  // a bad key or option, or an upgrade
)

// outcomeOf returns the Outcome of a call that did not get its lock.
func outcomeOf(refusal error) Outcome {
	switch {
	case errors.Is(refusal, ErrInvalidKey), errors.Is(refusal, ErrInvalidOption), errors.Is(refusal, ErrUpgrade):
		return OutcomeInvalid
	case errors.Is(refusal, ErrBusy):
		return OutcomeBusy
	case errors.Is(refusal, ErrDuplicate):
		return OutcomeDuplicate
	case errors.Is(refusal, ErrUnavailable):
		return OutcomeUnavailable
	}
	return OutcomeCanceled
}

// observation follows one call for an Observer. It is nil if the Locker has none,
// and all methods but acquired then do nothing.
type observation struct {
	observer Observer
	ctx      context.Context // passed from each of the Observer's methods to the next
	event    Event
	since    time.Time // when the wait began, and then the hold
}

func (l *Locker) observe(ctx context.Context, key Key, s settings) (context.Context, *observation) {
	if l.observer == nil {
		return ctx, nil
	}
	o := &observation{observer: l.observer, since: time.Now()}
	o.event = Event{Key: key, Mode: Mode(key.strictest(s.limit)), Kind: kindOf(key, s)}
	if len(l.shown) > 0 {
		o.event.Shown = l.Show(key)
	}
	o.ctx = o.observer.Waiting(ctx, o.event)
	return o.ctx, o
}

func (o *observation) acquired(reentered bool) context.Context {
	now := time.Now()
	o.event.Waited, o.event.Reentered = now.Sub(o.since), reentered
	o.since, o.event.Entered = now, now
	o.ctx = o.observer.Acquired(o.ctx, o.event)
	return o.ctx
}

// batched is acquired, for one of the callers who share a Lock.
func (o *observation) batched(size int) {
	if o != nil {
		o.event.Batch = size
		o.acquired(false)
	}
}

// refused reports err, and returns it.
func (o *observation) refused(err error) error {
	if o != nil {
		o.event.Waited, o.event.Err, o.event.Outcome = time.Since(o.since), err, outcomeOf(err)
		o.observer.Done(o.ctx, o.event)
	}
	return err
}

func (o *observation) released(loss error) {
	if o == nil {
		return
	}
	o.event.Held, o.event.Err, o.event.Outcome = time.Since(o.since), loss, OutcomeReleased
	if loss != nil {
		o.event.Outcome = OutcomeLost
	}
	o.observer.Done(o.ctx, o.event)
}
