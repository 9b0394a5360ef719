package distlock_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestWaitLastsExactlyAsLongAsAsked(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, store *memlock.Backend) {
		hold(t.Context(), t, a, product)
		for _, c := range []struct {
			locks *distlock.Locker
			opts  []distlock.Option
			want  time.Duration
		}{
			{b, nil, 3 * time.Second},
			{a, nil, 3 * time.Second},
			{b, []distlock.Option{distlock.Wait(0)}, 0},
			{b, []distlock.Option{distlock.Wait(time.Hour), distlock.Wait(time.Minute)}, time.Minute},
			{newLocker(store, distlock.DefaultWait(time.Second)), nil, time.Second},
		} {
			began := time.Now()
			wantErr(t, c.locks.Do(t.Context(), product, nothing, c.opts...), distlock.ErrBusy, product.String())
			if took := time.Since(began); took != c.want {
				t.Errorf("waited %v, want %v", took, c.want)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		wantErr(t, b.Do(ctx, product, nothing, distlock.Wait(distlock.Forever)), context.DeadlineExceeded)
	})
}

func TestEndedContextNeverAcquires(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := newLocker(memlock.New()).Acquire(ctx, product)
	wantErr(t, err, context.Canceled)
}

func TestLockIsFreeHoweverTheFunctionEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		wantPanic(t, "boom", func() { _ = a.Do(t.Context(), product, func(context.Context) error { panic("boom") }) })
		start(func() error {
			return a.Do(t.Context(), other, func(context.Context) error { runtime.Goexit(); return nil })
		})
		if !isFree(b, distlock.All(product, other)) {
			t.Error("a lock is still held")
		}
	})
}

func TestLockOutlivesItsCallersContext(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		ctx, cancel := context.WithCancel(t.Context())
		lock := hold(ctx, t, a, product)
		cancel()
		wantErr(t, lock.Context().Err(), context.Canceled)
		wantErr(t, distlock.Check(lock.Context()), nil)
		wantErr(t, b.Do(t.Context(), product, nothing), distlock.ErrBusy)
		wantErr(t, lock.Release(), nil)
		wantErr(t, lock.Release(), nil)
		wantErr(t, distlock.Check(lock.Context()), distlock.ErrNotHeld)
	})
}

func TestLossKeepsTheFunctionsValueAndError(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		value, err := distlock.Call(t.Context(), a, product, func(ctx context.Context) (int, error) {
			store.LoseAll()
			wantErr(t, context.Cause(ctx), distlock.ErrLost, product.String())
			wantErr(t, distlock.Check(ctx), distlock.ErrLost)
			_, err := distlock.Token(ctx, product)
			wantErr(t, err, distlock.ErrNotHeld)
			return 7, fs.ErrPermission
		})
		wantErr(t, err, distlock.ErrLost)
		wantErr(t, err, fs.ErrPermission)
		if value != 7 {
			t.Errorf("got %d, want the function's 7", value)
		}
	})
}

func TestNestedRefusalDoesNotInviteARetry(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		hold(t.Context(), t, b, other)
		var inner error
		err := a.Do(t.Context(), product, func(ctx context.Context) error {
			inner = &fs.PathError{Op: "restock", Err: errors.Join(fs.ErrExist, a.Do(ctx, other, nothing))}
			return inner
		})
		wantErr(t, inner, distlock.ErrBusy)
		wantErr(t, err, fs.ErrExist, inner.Error())
		if _, ok := errors.AsType[*fs.PathError](err); !ok || errors.Is(err, distlock.ErrBusy) {
			t.Errorf("%v should keep its type, and no longer be ErrBusy", err)
		}
	})
}

func TestOutageIsRetriedForTheWholeWait(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		store.SetDown(true)
		wantErr(t, a.Do(t.Context(), product, nothing), distlock.ErrUnavailable, "down")
		time.AfterFunc(2*time.Second, func() { store.SetDown(false) })
		wantErr(t, a.Do(t.Context(), product, nothing), nil)
	})
}

func TestShutdownFailsWaitersAndAwaitsHolders(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		lock := hold(t.Context(), t, a, product)
		waiter := start(func() error { return a.Do(t.Context(), product, nothing, distlock.Wait(distlock.Forever)) })
		brief, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantErr(t, a.Shutdown(brief), context.DeadlineExceeded)
		wantErr(t, <-waiter, distlock.ErrUnavailable, "shut down")
		wantErr(t, a.Do(t.Context(), other, nothing), distlock.ErrUnavailable)
		wantErr(t, a.Do(lock.Context(), product, nothing), nil) // the holder can finish its work

		time.AfterFunc(time.Hour, func() { _ = lock.Release() })
		wantErr(t, a.Shutdown(t.Context()), nil)
		if !isFree(b, product) {
			t.Error("Shutdown returned with the lock held")
		}
	})
}

func TestLeaseEndsTheContextAndThenTheHold(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		began, lock := time.Now(), hold(t.Context(), t, a, product, distlock.Lease(time.Second))
		wantErr(t, b.Do(t.Context(), product, func(context.Context) error {
			wantErr(t, context.Cause(lock.Context()), distlock.ErrLost, "Lease")
			return nil
		}), nil)
		if took := time.Since(began); took != time.Second {
			t.Errorf("the next holder entered after %v", took)
		}
		wantErr(t, a.Shutdown(t.Context()), nil)
		wantErr(t, lock.Release(), distlock.ErrLost)
	})
}

func TestHoldAtLeastCountsFromEntry(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		began := time.Now()
		work := func(context.Context) error { time.Sleep(time.Second); return nil }
		wantErr(t, a.Do(t.Context(), product, work, distlock.HoldAtLeast(time.Minute)), nil)
		returned := time.Since(began)
		wantErr(t, b.Do(t.Context(), product, nothing, distlock.Wait(time.Hour)), nil)
		if entered := time.Since(began); returned != time.Second || entered != time.Minute {
			t.Errorf("Do returned after %v, and the next entered after %v", returned, entered)
		}
	})
}

func TestRefusedSetKeepsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		for busy := range 8 {
			lock := hold(t.Context(), t, b, Stock.Key(busy))
			cart, began := distlock.Each(Stock, 0, 1, 2, 3, 4, 5, 6, 7), time.Now()
			wantErr(t, a.Do(t.Context(), cart, nothing, distlock.HoldAtLeast(time.Hour)), distlock.ErrBusy, Stock.Key(busy).String())
			wantErr(t, lock.Release(), nil)
			if took := time.Since(began); took != 3*time.Second || !isFree(b, cart) {
				t.Fatalf("with key %d busy, the set took %v to fail, or kept a lock", busy, took)
			}
		}
	})
}

func TestSetThatLosesAKeyWhileWaitingStartsAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		first, last := distlock.Name("a"), distlock.Name("b")
		blocker := hold(t.Context(), t, b, last)
		done := start(func() error {
			return a.Do(t.Context(), distlock.All(first, last), func(ctx context.Context) error {
				if isFree(b, first) {
					t.Error("the function runs without its first lock")
				}
				return ctx.Err()
			}, distlock.Wait(time.Minute))
		})
		wantErr(t, b.Break(t.Context(), first), nil)
		wantErr(t, blocker.Release(), nil)
		wantErr(t, <-done, nil)
	})
}

func TestBreakFreesAHolderThatIgnoresItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		stuck := hold(t.Context(), t, a, product)
		wantErr(t, b.Break(t.Context(), product), nil)
		wantErr(t, context.Cause(stuck.Context()), distlock.ErrLost, "operator")
		hold(t.Context(), t, b, product, distlock.Wait(0))
		wantErr(t, stuck.Release(), distlock.ErrLost)
		if isFree(a, product) {
			t.Error("the broken holder's release freed its successor's lock")
		}
	})
}

func TestStatusCountsCallersWhoWaitInsideAProcess(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		lock := hold(t.Context(), t, a, product)
		for _, l := range []*distlock.Locker{a, a, b, b, b} {
			start(func() error { return l.Do(t.Context(), product, nothing) })
		}
		for _, want := range []int{5, 5, 0} {
			time.Sleep(1400 * time.Millisecond)
			if status, err := b.Status(t.Context(), product); err != nil || status.Waiting != want || len(status.Holders) != 1 {
				t.Errorf("got %+v, %v; want one holder and %d waiting", status, err, want)
			}
		}
		wantErr(t, lock.Release(), nil)
	})
}

func TestNonsenseIsRefusedWithItsCause(t *testing.T) {
	locks := newLocker(memlock.New())
	for why, opts := range map[string][]distlock.Option{
		"Wait(-1s) is negative":      {distlock.Wait(-time.Second)},
		"Wait(3µs) is under 1ms":     {distlock.Wait(3000)},
		"MaxHolders(0)":              {distlock.MaxHolders(0)},
		"cannot go with MaxHolders":  {distlock.MaxHolders(1), distlock.Shared()},
		"Lease(0s)":                  {distlock.Lease(0)},
		"Lease(30ns) is under 1ms":   {distlock.Lease(30)},
		"HoldAtLeast(-1ms)":          {distlock.HoldAtLeast(-time.Millisecond)},
		"100 years":                  {distlock.HoldAtLeast(distlock.Forever)},
		"is longer than Lease(1m0s)": {distlock.Lease(time.Minute), distlock.HoldAtLeast(time.Hour)},
	} {
		wantErr(t, locks.Do(t.Context(), product, nothing, opts...), distlock.ErrInvalidOption, why)
		wantPanic(t, why, func() { distlock.Wrap(locks, byID, double, opts...) })
	}
	wantPanic(t, "needs a Backend", func() { distlock.New(nil) })
	wantPanic(t, "DefaultWait(3µs)", func() { distlock.New(memlock.New(), distlock.DefaultWait(3000)) })
	wantPanic(t, "MaxWaiters(0)", func() { distlock.New(memlock.New(), distlock.MaxWaiters(0)) })
}

func TestShutdownLetsAHolderTakeMoreLocks(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		outer, blocker := hold(t.Context(), t, a, product), hold(t.Context(), t, b, other)
		waiter := start(func() error { return a.Do(outer.Context(), other, nothing) })
		drained := start(func() error { return a.Shutdown(t.Context()) })
		wantErr(t, blocker.Release(), nil)
		wantErr(t, <-waiter, nil)
		wantErr(t, a.Do(distlock.Detach(outer.Context()), other, nothing), distlock.ErrShutdown)
		wantErr(t, a.Do(hold(t.Context(), t, b, Stock.Key("b's")).Context(), other, nothing), distlock.ErrShutdown)
		wantErr(t, a.Ping(outer.Context()), distlock.ErrShutdown)

		// Each lock outlives the one that it was taken under, wherever it hashes to.
		for id := range 64 {
			inner := hold(context.WithoutCancel(outer.Context()), t, a, Stock.Key("next", id))
			wantErr(t, outer.Release(), nil)
			if synctest.Wait(); len(drained) > 0 {
				t.Fatal("Shutdown returned with a lock held")
			}
			outer = inner
		}
		wantErr(t, outer.Release(), nil)
		wantErr(t, <-drained, nil)
		wantErr(t, a.Do(context.WithoutCancel(outer.Context()), other, nothing), distlock.ErrShutdown)
	})
}
