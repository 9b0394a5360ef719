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
// but for a batch's, which has no one caller's values.
type Observer interface {
	Waiting(ctx context.Context, e Event) context.Context
	Acquired(ctx context.Context, e Event) context.Context
	Done(ctx context.Context, e Event)
}

// Event is what is known so far of one call.
type Event struct {
	Key  Key
	Mode Mode // for a set, the strictest of its locks' modes

	Waited    time.Duration // from Acquired on, and for a refusal
	Reentered bool          // from Acquired on: the context held all of Key already
	Batch     int           // from Acquired on: how many callers of WrapBatch entered together, or 0

	// These are set for Done.
	Outcome Outcome
	Held    time.Duration
	Err     error // the refusal or the loss, never the function's own error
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

// watch follows one call for an Observer. A nil watch does nothing.
type watch struct {
	observer Observer
	ctx      context.Context // passed from each of the Observer's methods to the next
	event    Event
	since    time.Time
}

func (l *Locker) watch(ctx context.Context, key Key, s settings) (context.Context, *watch) {
	if l.observer == nil {
		return ctx, nil
	}
	w := &watch{observer: l.observer, event: Event{Key: key, Mode: Mode(key.strictest(s.limit))}, since: time.Now()}
	w.ctx = w.observer.Waiting(ctx, w.event)
	return w.ctx, w
}

func (w *watch) acquired(k *Lock) context.Context {
	w.event.Reentered = true
	for i := range k.parts {
		w.event.Reentered = w.event.Reentered && k.parts[i].outer != nil
	}
	return w.entered()
}

// batched is acquired, for one of the callers who share a Lock.
func (w *watch) batched(size int) {
	if w != nil {
		w.event.Batch = size
		w.entered()
	}
}

func (w *watch) entered() context.Context {
	now := time.Now()
	w.event.Waited, w.since = now.Sub(w.since), now
	w.ctx = w.observer.Acquired(w.ctx, w.event)
	return w.ctx
}

// refused reports err, and returns it.
func (w *watch) refused(err error) error {
	if w == nil {
		return err
	}
	w.event.Waited, w.event.Err = time.Since(w.since), err
	switch {
	case errors.Is(err, ErrInvalidKey), errors.Is(err, ErrInvalidOption), errors.Is(err, ErrUpgrade):
		w.event.Outcome = OutcomeInvalid
	case errors.Is(err, ErrBusy):
		w.event.Outcome = OutcomeBusy
	case errors.Is(err, ErrDuplicate):
		w.event.Outcome = OutcomeDuplicate
	case errors.Is(err, ErrUnavailable):
		w.event.Outcome = OutcomeUnavailable
	default:
		w.event.Outcome = OutcomeCanceled
	}
	w.observer.Done(w.ctx, w.event)
	return err
}

func (w *watch) released(loss error) {
	if w == nil {
		return
	}
	w.event.Held, w.event.Err, w.event.Outcome = time.Since(w.since), loss, OutcomeReleased
	if loss != nil {
		w.event.Outcome = OutcomeLost
	}
	w.observer.Done(w.ctx, w.event)
}
