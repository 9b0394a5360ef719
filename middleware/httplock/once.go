package httplock

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/internal/fault"
	"github.com/distlock/distlock/middleware/internal/once"
)

// errFailed keeps Once from remembering an answer of 400 or more.
var errFailed = errors.New("the handler answered with an error status")

type failedKey struct{}

// MarkFailed keeps [distlock.Once] from remembering r, whose handler has failed and
// leaves it to middleware outside the guard to write the status. It is for adapters
// to routers whose handlers return errors. Without Once it does nothing.
func MarkFailed(r *http.Request) {
	if failed, ok := r.Context().Value(failedKey{}).(*atomic.Bool); ok {
		failed.Store(true)
	}
}

// serveOnce is serve under Once. The handler's answer is never withdrawn, since a
// client that saw an error would send the request again.
func (g *guard) serveOnce(w http.ResponseWriter, r *http.Request, key distlock.Key, timeout writeTimeout) error {
	var held *answer
	err := once.Do(r.Context(), g.Locker, key, func(ctx context.Context) error {
		if err := timeout.restart(w); err != nil {
			return err
		}
		if deadline, ok := r.Context().Deadline(); ok { // the server's own, since HTTP sends none
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		var failed atomic.Bool
		held = newAnswer(context.WithValue(ctx, failedKey{}, &failed), w)
		held.final = true
		g.handle(held, r)
		if held.status >= http.StatusBadRequest || failed.Load() {
			return errFailed
		}
		return nil
	}, g.opts)
	if held == nil {
		_ = timeout.restart(w) // the refusal is written even if it is too late
		return err
	}
	if err != nil && !errors.Is(err, errFailed) {
		fault.ReportSuccess(r.Context(), g.Locker.Logger(), routeOf(r), err)
	}
	return held.finish(nil)
}
