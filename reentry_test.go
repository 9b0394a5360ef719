package distlock_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestReentryNeedsNoStoreAndKeepsTheToken(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		lock := hold(t.Context(), t, a, distlock.All(product, other))
		want, err := distlock.Token(lock.Context(), other)
		wantErr(t, err, nil)
		store.SetDown(true)
		ctx := lock.Context()
		for range 3 {
			ctx = hold(ctx, t, a, other, distlock.Wait(0)).Context()
			if got, err := distlock.Token(ctx, other); got != want {
				t.Fatalf("got token %d, %v; want %d", got, err, want)
			}
		}
	})
}

func TestNestedCallsExcludeEachOtherByTheirModes(t *testing.T) {
	exclusive, shared, three := distlock.Wait(time.Hour), distlock.Shared(), distlock.MaxHolders(3)
	for name, c := range map[string]struct {
		outer, inner distlock.Option
		want         time.Duration
	}{
		"writers under a writer":   {exclusive, exclusive, 6 * time.Millisecond},
		"readers under a writer":   {exclusive, shared, time.Millisecond},
		"readers under a reader":   {shared, shared, time.Millisecond},
		"permits under a writer":   {exclusive, three, 2 * time.Millisecond},
		"permits under one permit": {three, three, 6 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, a, _ *distlock.Locker, _ *memlock.Backend) {
				ctx, began := hold(t.Context(), t, a, product, c.outer).Context(), time.Now()
				var calls sync.WaitGroup
				for range 6 {
					calls.Go(func() {
						if err := a.Do(ctx, product, func(context.Context) error { time.Sleep(time.Millisecond); return nil }, c.inner); err != nil {
							t.Error(err)
						}
					})
				}
				if calls.Wait(); time.Since(began) != c.want {
					t.Errorf("six calls of 1ms took %v, want %v", time.Since(began), c.want)
				}
			})
		})
	}
}

func TestAskingForMoreThanIsHeldFailsAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		began, reader := time.Now(), hold(t.Context(), t, a, product, distlock.Shared())
		wantErr(t, a.Do(reader.Context(), distlock.All(product, other), nothing), distlock.ErrUpgrade, "holds it as shared")
		wantErr(t, a.Do(reader.Context(), product, nothing, distlock.MaxHolders(9)), distlock.ErrUpgrade)
		wantErr(t, reader.Release(), nil)
		if time.Since(began) != 0 || !isFree(b, distlock.All(product, other)) {
			t.Error("the refusal waited, or kept a lock")
		}
	})
}

func TestReleaseAwaitsANestedCall(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		began := time.Now()
		wantErr(t, a.Do(t.Context(), product, func(ctx context.Context) error {
			start(func() error {
				return a.Do(ctx, product, func(context.Context) error {
					if time.Sleep(time.Minute); isFree(b, product) {
						t.Error("the nested call runs without the lock")
					}
					return nil
				})
			})
			return nil
		}), nil)
		if time.Since(began) != time.Minute || !isFree(b, product) {
			t.Error("Do did not return when the nested call did, with the lock free")
		}
	})
}

func TestHandlesCanBeReleasedInAnyOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		outer := hold(t.Context(), t, a, product)
		inner := hold(outer.Context(), t, a, product)
		if wantErr(t, outer.Release(), nil); isFree(b, product) {
			t.Error("the inner handle lost its lock")
		}
		if wantErr(t, inner.Release(), nil); !isFree(b, product) {
			t.Error("the lock outlived both handles")
		}
	})
}

func TestOnlyALiveHoldOfTheSameLockerGrantsReentry(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		old := hold(t.Context(), t, a, product)
		wantErr(t, old.Release(), nil)
		live := hold(t.Context(), t, a, product)
		for _, ctx := range []context.Context{context.WithoutCancel(old.Context()), distlock.Detach(live.Context())} {
			wantErr(t, a.Do(ctx, product, nothing), distlock.ErrBusy)
			_, err := distlock.Token(ctx, product)
			wantErr(t, err, distlock.ErrNotHeld)
		}
		wantErr(t, b.Do(live.Context(), product, nothing), distlock.ErrBusy)
	})
}

func TestLossReachesANestedCallThatIgnoresCancellation(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		outer := hold(t.Context(), t, a, product)
		wantErr(t, a.Do(context.WithoutCancel(outer.Context()), product, func(ctx context.Context) error {
			store.LoseAll()
			wantErr(t, context.Cause(ctx), distlock.ErrLost)
			return nil
		}), distlock.ErrLost)
	})
}

func TestNestedHoldAtLeastKeepsTheStoredLock(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		wantErr(t, a.Do(t.Context(), product, func(ctx context.Context) error {
			return a.Do(ctx, product, nothing, distlock.HoldAtLeast(time.Minute))
		}), nil)
		wantErr(t, b.Do(t.Context(), product, nothing, distlock.Wait(59*time.Second)), distlock.ErrBusy)
		wantErr(t, b.Do(t.Context(), product, nothing), nil)
	})
}

func TestNestedCallThatOutlastsItsOuterFunctionStillReenters(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, _ *memlock.Backend) {
		var nested <-chan error
		wantErr(t, a.Do(t.Context(), distlock.All(product, other), func(ctx context.Context) error {
			nested = start(func() error {
				return a.Do(context.WithoutCancel(ctx), product, func(ctx context.Context) error {
					time.Sleep(time.Second)
					return a.Do(ctx, other, nothing)
				})
			})
			return nil
		}), nil)
		wantErr(t, <-nested, nil)
	})
}
