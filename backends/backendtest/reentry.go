package backendtest

import (
	"context"
	"time"

	"github.com/distlock/distlock"
)

// reentry is the properties of calls whose context holds their key.
func reentry() []property {
	return []property{
		{"ReentryKeepsTheTokenAndAsksNoServer", reentryIsLocal},
		{"NestedCallsExcludeEachOther", nestedCallsExclude},
		{"ReleaseAwaitsNestedCalls", releaseAwaitsNested},
		{"StaleOrDetachedContextGrantsNothing", staleContext},
		{"ReaderCannotUpgradeButWriterMayRead", noUpgrade},
	}
}

func reentryIsLocal(w *world) {
	watched := &spy{Backend: w.open().backend}
	a := w.newProcess(watched)
	outer := a.hold(w.key).Context()
	claims := watched.claims.Load()
	w.must(a.Do(outer, w.key, func(inner context.Context) error {
		if got, want := w.token(inner, w.key), w.token(outer, w.key); got != want {
			w.Errorf("the nested call has token %d, and the outer one %d", got, want)
		}
		return a.Do(inner, w.key, nothing, distlock.Wait(0))
	}, distlock.Wait(0)))
	if more := watched.claims.Load() - claims; more != 0 {
		w.Errorf("re-entry made %d claims", more)
	}
	w.open().findsBusy(w.key)
}

func nestedCallsExclude(w *world) {
	a, book := w.open(), w.newLedger()
	outer := a.hold(w.key).Context()
	w.crowd([]*process{a}, 4, 10, func(caller) error {
		return a.Do(outer, w.key, func(context.Context) error {
			defer book.enter(w.key, &visit{limit: 1})()
			time.Sleep(time.Millisecond)
			return nil
		})
	})
}

func releaseAwaitsNested(w *world) {
	a, b := w.open(), w.open()
	outer, next := a.hold(w.key), b.start(w.key)
	released := make(chan error, 1)
	w.must(a.Do(outer.Context(), w.key, func(ctx context.Context) error {
		w.background.Go(func() { released <- outer.Release() })
		<-ctx.Done()
		next.staysOut()
		if len(released) > 0 {
			w.Error("Release returned while a nested call was running")
		}
		return nil
	}))
	w.must(<-released)
	next.passes()
}

func staleContext(w *world) {
	a, b := w.open(), w.open()
	refused := func(p *process, ctx context.Context) {
		w.Helper()
		ctx, cancel := context.WithTimeout(ctx, moment)
		defer cancel()
		w.want(p.Do(ctx, w.key, w.never), context.DeadlineExceeded)
	}
	lock := a.hold(w.key)
	refused(a, distlock.Detach(lock.Context()))
	refused(b, lock.Context()) // re-entry is into the same Locker only

	stale := context.WithoutCancel(lock.Context())
	w.must(lock.Release())
	b.hold(w.key)
	refused(a, stale)
	_, err := distlock.Token(stale, w.key)
	w.want(err, distlock.ErrNotHeld)
}

func noUpgrade(w *world) {
	w.needsModes()
	a := w.open()
	w.must(a.Do(w.ctx, w.key, func(reader context.Context) error {
		w.want(a.Do(reader, w.key, w.never), distlock.ErrUpgrade)
		return a.Do(reader, w.key, nothing, distlock.Shared())
	}, distlock.Shared()))
	w.must(a.Do(w.ctx, w.key, func(writer context.Context) error {
		return a.Do(writer, w.key, nothing, distlock.Shared(), distlock.Wait(0))
	}))
}
