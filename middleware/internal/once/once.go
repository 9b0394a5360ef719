// Package once is how the adapters run a handler under distlock.Once.
package once

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/distlock/distlock"
)

type underKey struct{}

// Applies reports whether a guard's handler runs under Once: the guard's own, or that
// of a guard around it, which must not be shown a failure in place of a success.
func Applies(ctx context.Context, key distlock.Key, opts []distlock.Option) bool {
	return distlock.HasOnce(key, opts...) || IsUnder(ctx)
}

// IsUnder reports whether ctx is that of a handler which Do runs.
func IsUnder(ctx context.Context) bool { return ctx.Value(underKey{}) != nil }

// Do is l.Do, except that once fn has begun, only the loss of a lock ends its context.
// A second click aborts the first request. If that stopped the handler after its
// commit, it would report a failure, and the second would make another order.
func Do(request context.Context, l *distlock.Locker, key distlock.Key, fn func(context.Context) error, opts []distlock.Option) error {
	ctx, cancel := context.WithCancelCause(context.WithValue(context.WithoutCancel(request), underKey{}, true))
	defer cancel(nil)
	var begun atomic.Bool
	stop := context.AfterFunc(request, func() {
		if cause := context.Cause(request); !begun.Load() || errors.Is(cause, distlock.ErrLost) {
			cancel(cause)
		}
	})
	defer stop()
	err := l.Do(ctx, key, func(ctx context.Context) error {
		begun.Store(true)
		if err := request.Err(); err != nil { // ctx may be about to end
			return err
		}
		return fn(ctx)
	}, opts...)
	if !begun.Load() && errors.Is(err, context.Canceled) {
		return request.Err() // which tells a deadline from a departure
	}
	return err
}
