package distlock_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

type stageKey struct{}

// recorder notes each call's stages in its context, and keeps them when it ends.
type recorder struct {
	calls  []string
	panics bool
}

func (r *recorder) Waiting(ctx context.Context, _ distlock.Event) context.Context {
	return context.WithValue(ctx, stageKey{}, "waiting")
}

func (r *recorder) Acquired(ctx context.Context, _ distlock.Event) context.Context {
	if r.panics {
		panic("observer")
	}
	return context.WithValue(ctx, stageKey{}, fmt.Sprint(ctx.Value(stageKey{}), "+acquired"))
}

func (r *recorder) Done(ctx context.Context, e distlock.Event) {
	r.calls = append(r.calls, fmt.Sprintln(ctx.Value(stageKey{}), e.Outcome, e.Mode, e.Waited, e.Held, e.Reentered, e.Err != nil))
}

func TestObserverSeesEveryOutcomeOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, _, b *distlock.Locker, store *memlock.Backend) {
		seen := new(recorder)
		locks := newLocker(store, distlock.Observe(seen))
		hold(t.Context(), t, b, product, distlock.Lease(5*time.Second))
		ended, cancel := context.WithCancel(t.Context())
		cancel()

		_ = locks.Do(t.Context(), product, nothing)
		_ = locks.Do(t.Context(), product, func(ctx context.Context) error {
			if got := ctx.Value(stageKey{}); got != "waiting+acquired" {
				t.Errorf("the holder's context has stages %v", got)
			}
			time.Sleep(time.Minute)
			return locks.Do(ctx, product, nothing, distlock.Shared())
		})
		_ = locks.Do(t.Context(), product, func(context.Context) error { store.LoseAll(); return nil })
		_ = locks.Do(t.Context(), distlock.Key{}, nothing)
		_ = locks.Do(ended, product, nothing)
		store.SetDown(true)
		_ = locks.Do(t.Context(), product, nothing, distlock.Wait(0))

		if want := []string{
			"waiting busy exclusive 3s 0s false true\n",
			"waiting+acquired released shared 0s 0s true false\n",
			"waiting+acquired released exclusive 2s 1m0s false false\n",
			"waiting+acquired lost exclusive 0s 0s false true\n",
			"waiting invalid exclusive 0s 0s false true\n",
			"waiting canceled exclusive 0s 0s false true\n",
			"waiting unavailable exclusive 0s 0s false true\n",
		}; !slices.Equal(seen.calls, want) {
			t.Errorf("got\n%v\nwant\n%v", seen.calls, want)
		}
	})
}

func TestPanickingObserverLeaksNoLock(t *testing.T) {
	inBubble(t, func(t *testing.T, _, b *distlock.Locker, store *memlock.Backend) {
		locks := newLocker(store, distlock.Observe(&recorder{panics: true}))
		if wantPanic(t, "observer", func() { _ = locks.Do(t.Context(), product, nothing) }); !isFree(b, product) {
			t.Error("the lock is still held")
		}
	})
}
