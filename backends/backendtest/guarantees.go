package backendtest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"time"

	"github.com/distlock/distlock"
)

// guarantees are those of an exclusive lock on one key.
func guarantees() []property {
	return []property{
		{"HeldLockIsBusyAndOthersAreNot", heldLockIsBusy},
		{"LockIsKeptUntilTheFunctionReturns", lockOutlivesItsCaller},
		{"EveryExitReleasesAndPassesThrough", everyExitReleases},
		{"LockIsFreeWhenDoReturns", freeWhenDoReturns},
		{"WaitRunsOutInErrBusy", waitRunsOut},
		{"WaitForeverEndsWithItsContext", waitForever},
		{"EndedContextNeverAcquires", endedContextNeverAcquires},
		{"WokenWaiterWhoCancelsPassesTheLockOn", wokenWaiterCancels},
		{"TokensRiseAfterTheStoreForgetsALock", tokensRiseAcrossIdleness},
		{"NestedRefusalDoesNotInviteARetry", nestedRefusal},
		{"WaitersPastMaxWaitersAreRefusedAtOnce", maxWaiters},
		{"OddNamesAreDistinctLocks", oddNames},
	}
}

func heldLockIsBusy(w *world) {
	a, b := w.open(), w.open()
	a.hold(w.key)
	for _, p := range []*process{a, b} {
		w.within(0, func() { p.findsBusy(w.key) })
		w.must(p.try(scope.Key("another")))
	}
	w.awaitQueue(w.key, 1, 0)
}

func lockOutlivesItsCaller(w *world) {
	a, b := w.open(), w.open()
	caller, leave := context.WithCancel(w.ctx)
	defer leave()
	var next *call
	w.must(a.Do(caller, w.key, func(ctx context.Context) error {
		leave()
		w.want(context.Cause(ctx), context.Canceled)
		next = b.start(w.key)
		w.awaitQueue(w.key, 1, 1)
		next.staysOut()
		return nil
	}))
	w.within(0, next.passes)
}

func everyExitReleases(w *world) {
	a, b := w.open(), w.open()
	failure := errors.New("out of stock")
	type outcome struct {
		value    int
		err      error
		panicked any
	}
	for want, fn := range map[outcome]func(context.Context) (int, error){
		{value: 1}:               func(context.Context) (int, error) { return 1, nil },
		{value: 2, err: failure}: func(context.Context) (int, error) { return 2, failure },
		{panicked: failure}:      func(context.Context) (int, error) { panic(failure) },
		{}:                       func(context.Context) (int, error) { runtime.Goexit(); return 3, nil },
	} {
		b.findsFreeAfter(w.key, func() {
			ended := make(chan outcome)
			go func() {
				var got outcome
				defer func() { got.panicked = recover(); ended <- got }()
				got.value, got.err = distlock.Call(w.ctx, a.Locker, w.key, fn)
			}()
			if got := <-ended; got != want {
				w.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func freeWhenDoReturns(w *world) {
	ps := w.openMany(2)
	for i := range 20 {
		lock := ps[i%2].hold(w.key)
		ps[1-i%2].findsFreeAfter(w.key, func() { w.must(lock.Release()) })
	}
}

func waitRunsOut(w *world) {
	const wait = 300 * time.Millisecond
	a, b := w.open(), w.open()
	a.hold(w.key)
	for _, p := range []*process{a, b} {
		start := time.Now()
		w.within(wait+allowance, func() { p.findsBusy(w.key, distlock.Wait(wait)) })
		w.notBefore(start, wait)
	}
	w.awaitQueue(w.key, 1, 0)
}

func waitForever(w *world) {
	a, b := w.open(), w.open()
	lock := a.hold(w.key)
	quitter, stayer := b.start(w.key, w.ifModes(distlock.Fair())), b.start(w.key)
	w.awaitQueue(w.key, 1, 2)
	quitter.cancel()
	w.within(0, func() { quitter.ends(context.Canceled) })

	ctx, cancel := context.WithTimeout(w.ctx, moment)
	defer cancel()
	w.want(b.Do(ctx, w.key, w.never, distlock.Wait(distlock.Forever)), context.DeadlineExceeded)

	stayer.waits()
	w.must(lock.Release())
	w.within(0, stayer.passes)
}

func endedContextNeverAcquires(w *world) {
	ctx, cancel := context.WithCancel(w.ctx)
	cancel()
	w.want(w.open().Do(ctx, w.key, w.never), context.Canceled)
}

func wokenWaiterCancels(w *world) {
	ps, random := w.openMany(3), w.random(0)
	for range 10 {
		lock := ps[0].hold(w.key)
		first := ps[1].start(w.key)
		w.awaitQueue(w.key, 1, 1)
		second := ps[2].start(w.key)
		w.awaitQueue(w.key, 1, 2)

		time.AfterFunc(time.Duration(random.IntN(2000))*time.Microsecond, first.cancel)
		w.must(lock.Release())
		<-first.done
		if first.err == nil {
			first.passes()
		}
		w.within(time.Second, second.passes)
	}
}

func tokensRiseAcrossIdleness(w *world) {
	w.needsTokens()
	var last int64
	for range 3 {
		token := w.open().visit(w.key)
		if token <= last {
			w.Fatalf("token %d follows %d", token, last)
		}
		last = token
		w.awaitEmpty()
	}
}

func nestedRefusal(w *world) {
	a, b, taken := w.open(), w.open(), scope.Key("taken")
	b.hold(taken)
	var inner error
	err := a.Do(w.ctx, w.key, func(context.Context) error {
		inner = a.try(taken)
		return inner
	})
	w.want(inner, distlock.ErrBusy)
	if err == nil || errors.Is(err, distlock.ErrBusy) || err.Error() != inner.Error() {
		w.Fatalf("got %v; want the text of %v, but no match for ErrBusy", err, inner)
	}
}

func maxWaiters(w *world) {
	w.needsModes()
	a, b := w.open(), w.open(distlock.MaxWaiters(2))
	lock := a.hold(w.key)
	waiters := []*call{b.start(w.key, distlock.Shared()), b.start(w.key, distlock.Shared())}
	w.awaitQueue(w.key, 1, 2)
	w.within(0, func() { b.start(w.key).ends(distlock.ErrBusy) })
	w.must(b.try(scope.Key("another")))
	w.must(lock.Release())
	for _, waiter := range waiters {
		waiter.passes()
	}
}

func oddNames(w *world) {
	long := strings.Repeat("x", 8<<10-1)
	names := []string{
		"a", "A", "a/b", "a/b/", "/a", "/", "a//b", "a%2Fb", "a%2fb", "%", "%%", "%s", ".", "..", "a/../b", "a.b",
		"{a}", "{a}b", "{a", "a}", "{}", "a b", "a  b", "a+b", "a\tb", "a\r\nb", "a:b", ":", "*", "a*", "?", "[ab]", `\`, `\*`,
		`"`, "'", "zookeeper", "lock-", "_c_x-lock-0000000001", "库存", "库存/42", "🔒", "🔓", "\u00e9", "e\u0301",
		"\xff", "\xfe", "\ufffd", "a\xc3", "\x01", "\x7f", long + "1", long + "2", strings.Repeat("\xff", 8<<10),
	}
	a, b := w.open(), w.open()
	keys := make([]distlock.Key, len(names))
	for i, name := range names {
		keys[i] = distlock.Name(name)
		w.must(a.try(keys[i])) // busy if an earlier name is the same lock
		a.hold(keys[i])
	}
	for _, key := range keys {
		b.findsBusy(key)
		w.awaitQueue(key, 1, 0)
	}
	if !w.NoInspection {
		w.awaitList("", keys...)
	}
}
