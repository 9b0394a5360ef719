package main

import (
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock"
)

// plan is one call to make.
type plan struct {
	style       style
	locks       []lockID
	wait, hold  time.Duration
	cancelAfter time.Duration // zero for never
	panics      bool
	// enter, if set, takes the place of Do.
	enter func(context.Context, *call) error
}

func (p *plan) options() []distlock.Option {
	opts := []distlock.Option{distlock.Wait(p.wait)}
	switch p.style {
	case fair:
		return append(opts, distlock.Fair())
	case shared:
		return append(opts, distlock.Shared())
	case semaphore:
		return append(opts, distlock.MaxHolders(permits))
	case leased:
		return append(opts, distlock.Lease(leaseLength))
	case holdAtLeast:
		return append(opts, distlock.HoldAtLeast(minimumHold))
	default:
		return opts
	}
}

// plannedPanic is what a function panics with when its plan says so.
type plannedPanic struct{} //nolint:errname // it is raised, and never returned

func (plannedPanic) Error() string { return "a planned panic" }

// do makes the call, with the plan's options, cancellation and panic.
func (p *plan) do(ctx context.Context, locks *distlock.Locker, key distlock.Key, fn func(context.Context)) (didPanic bool, err error) {
	return p.attempt(ctx, func(ctx context.Context) error {
		return locks.Do(ctx, key, func(ctx context.Context) error {
			if fn(ctx); p.panics {
				panic(plannedPanic{})
			}
			return nil
		}, p.options()...)
	})
}

// attempt runs guarded with the plan's cancellation, and recovers a planned panic.
func (p *plan) attempt(ctx context.Context, guarded func(context.Context) error) (didPanic bool, err error) {
	if p.cancelAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.cancelAfter)
		defer cancel()
	}
	defer func() {
		v := recover()
		cause, _ := v.(error)
		didPanic = errors.Is(cause, plannedPanic{})
		if v != nil && !didPanic {
			panic(v)
		}
	}()
	return false, guarded(ctx)
}
