package distlock_test

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

// The lock aspects of Java tutorials share a set of faults. Each subtest shows on
// a real Redis that distlock lacks one of them.
func TestFaultsOfTheTutorialAspectsAreAbsent(t *testing.T) {
	server := testserver.NewRedis(t)
	instance := func(params ...string) *distlock.Locker {
		backend, err := redislock.Open(t.Context(), testserver.WithParams(server.URL(), params...))
		wantErr(t, err, nil)
		t.Cleanup(func() { _ = backend.Close() })
		return newLocker(backend, distlock.DefaultWait(30*time.Second))
	}
	a, b, brief := instance(), instance(), distlock.Wait(50*time.Millisecond)

	t.Run("a failed wait does not run the method", func(t *testing.T) {
		hold(t.Context(), t, a, product)
		_, err := distlock.Wrap(b, byID, func(context.Context, int) (int, error) { panic("it ran") }, brief)(t.Context(), 42)
		wantErr(t, err, distlock.ErrBusy)
	})
	t.Run("results and errors come back", func(t *testing.T) {
		n, err := distlock.Wrap(a, byID, func(context.Context, int) (int, error) { return 7, fs.ErrExist })(t.Context(), 42)
		if wantErr(t, err, fs.ErrExist); n != 7 {
			t.Errorf("got %d, want 7", n)
		}
	})
	t.Run("two methods on one product exclude each other", func(t *testing.T) {
		restock := distlock.WrapArgs(b, keyfunc.Args(Stock, 0), func(context.Context, string) error { return nil }, brief)
		buy := distlock.WrapArgs(a, keyfunc.Args(Stock, 0), func(context.Context, int64) error {
			wantErr(t, restock(t.Context(), "42"), distlock.ErrBusy)
			return nil
		})
		wantErr(t, buy(t.Context(), 42), nil)
	})
	t.Run("arguments are framed, and products have a lock each", func(t *testing.T) {
		hold(t.Context(), t, a, distlock.All(Stock.Key(1, 23), product))
		wantErr(t, b.Do(t.Context(), distlock.All(Stock.Key(12, 3), Stock.Key(123), other), nothing), nil)
	})
	t.Run("a bad index is not skipped", func(t *testing.T) {
		wantPanic(t, "WrapArgs cannot guard", func() { distlock.WrapArgs(a, keyfunc.Args(Stock, 0, 1), double) })
	})
	t.Run("a slow commit ends inside the lock, though the caller has gone", func(t *testing.T) {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		wantErr(t, a.Do(ctx, product, func(context.Context) error {
			leave()
			defer func() { wantErr(t, b.Do(t.Context(), product, nothing, brief), distlock.ErrBusy) }()
			return nil
		}), nil)
	})
	t.Run("the lease is renewed", func(t *testing.T) {
		lock := hold(t.Context(), t, instance("ttl=2s"), product)
		wantErr(t, b.Do(t.Context(), product, nothing, distlock.Wait(5*time.Second)), distlock.ErrBusy)
		wantErr(t, lock.Release(), nil)
	})
	t.Run("a late release leaves the next holder's lock alone", func(t *testing.T) {
		late := hold(t.Context(), t, a, product)
		wantErr(t, server.Do("del", "distlock:{"+product.String()+"}").Err(), nil) // as if its lease had ended
		hold(t.Context(), t, b, product)
		wantErr(t, late.Release(), distlock.ErrLost)
		wantErr(t, a.Do(t.Context(), product, nothing, brief), distlock.ErrBusy)
	})
	t.Run("busy and down are told apart, and neither is a 200", func(t *testing.T) {
		route := httplock.Guard(b, keyfunc.Fixed[*http.Request](product), brief)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		hold(t.Context(), t, a, product)
		for _, want := range []int{http.StatusConflict, http.StatusServiceUnavailable} {
			w := httptest.NewRecorder()
			if route.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)); w.Code != want {
				t.Errorf("got status %d, want %d", w.Code, want)
			}
			server.Kill()
		}
		if err := b.Do(t.Context(), product, nothing, brief); !errors.Is(err, distlock.ErrUnavailable) || errors.Is(err, distlock.ErrBusy) {
			t.Errorf("got %v from a dead server", err)
		}
	})
}
