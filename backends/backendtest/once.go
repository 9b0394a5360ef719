package backendtest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
)

// once are the properties of a store that remembers successes.
func once() []property {
	properties := []property{
		{"OnceRefusesDuplicatesEverywhere", onceRefusesDuplicates},
		{"OnceForgetsWhenItsWindowEnds", onceWindowEnds},
		{"OnceTellsWaitersAtOnce", onceTellsWaiters},
		{"OnceLetsOneOfACrowdSucceed", onceInACrowd},
		{"OnceOutlivesItsProcess", onceOutlivesProcess},
		{"OnceIsIgnoredByOtherCalls", onceIsIgnored},
		{"OnceIsForgottenByBreak", onceAndBreak},
		{"OnceRecordsASuccessAfterALoss", onceAfterLoss},
		{"OnceKeepsTheLongerWindow", onceKeepsLongerWindow},
		{"OnceRemembersOnlyTheMarkedKeysOfASet", onceInASet},
		{"OnceGoesWithHoldAtLeast", onceWithHoldAtLeast},
		{"OnceKeepsTheLockUntilItsRecordIsWritten", onceInAnOutage},
	}
	for i, p := range properties {
		properties[i].check = func(w *world) {
			if !w.Once {
				w.Skip("the store keeps no records")
			}
			p.check(w)
			w.must(w.operator.Break(w.ctx, w.key)) // so that the store is left empty
		}
	}
	return properties
}

const longWindow = time.Hour

var errDeclined = errors.New("declined")

func (p *process) once(fn func(context.Context) error, opts ...distlock.Option) error {
	return p.Do(p.world.ctx, p.world.key.Once(longWindow), fn, opts...)
}

func (p *process) findsDuplicate() {
	p.world.Helper()
	p.world.want(p.try(p.world.key.Once(longWindow)), distlock.ErrDuplicate)
}

// isRecorded checks the error of a call whose function returned nil. On a loaded
// machine the record can miss the allowance, and then comes a little later.
func (w *world) isRecorded(call func() error, target error) {
	w.Helper()
	start := time.Now()
	err := call()
	if errors.Is(err, distlock.ErrNotRecorded) && time.Since(start) > allowance/2 {
		w.pause(2 * allowance)
		return
	}
	w.want(err, target)
	if errors.Is(err, distlock.ErrNotRecorded) {
		w.Fatal(err)
	}
}

func (p *process) records(key distlock.Key, opts ...distlock.Option) {
	p.world.Helper()
	p.world.isRecorded(func() error { return p.Do(p.world.ctx, key, nothing, opts...) }, nil)
}

func onceRefusesDuplicates(w *world) {
	a, b := w.open(), w.open()
	w.want(a.once(func(context.Context) error { return errDeclined }), errDeclined)
	b.records(w.key, distlock.Once(longWindow))
	a.findsDuplicate()
	b.findsDuplicate()
	w.awaitQueue(w.key, 0, 0)
	w.eventually(func() error {
		keys, err := a.List(w.ctx, "")
		return errors.Join(err, leftBehind(keys))
	})
}

// The world's end checks that the expired record is removed, with no Break.
func onceWindowEnds(w *world) {
	const window = 2 * time.Second
	a, b := w.open(), w.open()
	key := scope.Key("brief").Once(window)
	start := time.Now()
	a.records(key)
	w.within(window, func() { w.eventually(func() error { return b.Do(w.ctx, key, nothing) }) })
	w.notBefore(start, window)
}

func onceTellsWaiters(w *world) {
	a, b := w.open(), w.open()
	var waiters errgroup.Group
	w.isRecorded(func() error {
		return a.once(func(context.Context) error {
			for _, p := range []*process{a, a, b, b} {
				waiters.Go(func() error {
					if err := p.once(w.never); !errors.Is(err, distlock.ErrDuplicate) {
						return errors.Join(errors.New("a waiter was not told of the success"), err)
					}
					return nil
				})
			}
			w.awaitQueue(w.key, 1, 4)
			return nil
		})
	}, nil)
	w.within(0, func() { w.must(waiters.Wait()) })
}

func onceInACrowd(w *world) {
	const failures, callers = 5, 30
	processes := w.openMany(3)
	var runs, duplicates atomic.Int32
	var crowd errgroup.Group
	for i := range callers {
		crowd.Go(func() error {
			err := processes[i%len(processes)].once(func(context.Context) error {
				if runs.Add(1) <= failures {
					return errDeclined
				}
				return nil
			})
			switch {
			case errors.Is(err, distlock.ErrDuplicate):
				duplicates.Add(1)
			case !errors.Is(err, errDeclined) && !errors.Is(err, distlock.ErrNotRecorded):
				return err
			}
			return nil
		})
	}
	w.must(crowd.Wait())
	if runs.Load() != failures+1 || duplicates.Load() != callers-failures-1 {
		w.Errorf("%d of %d ran and %d were duplicates; the first %d failed", runs.Load(), callers, duplicates.Load(), failures)
	}
}

func onceOutlivesProcess(w *world) {
	if w.InProcess {
		w.Skip("this store's records end with their Backend")
	}
	a := w.openWith(shortLease)
	a.records(w.key.Once(longWindow))
	w.must(a.backend.Close())
	time.Sleep(shortLease * 3 / 2)
	w.open().findsDuplicate()
}

func onceIsIgnored(w *world) {
	a, b := w.open(), w.open()
	a.records(w.key.Once(longWindow))
	lock := b.hold(w.key)
	waiter := a.start(w.key)
	w.awaitQueue(w.key, 1, 1)
	a.findsDuplicate() // and not that it is busy
	w.must(lock.Release())
	waiter.passes()
	b.findsDuplicate()
}

func onceAndBreak(w *world) {
	a, b := w.open(), w.open()
	a.records(w.key.Once(longWindow))
	w.must(b.Break(w.ctx, w.key))
	a.records(w.key.Once(longWindow))
	b.findsDuplicate()
}

// One holder returns while it still has its ticket, and one after that has gone.
func onceAfterLoss(w *world) {
	a, b := w.open(), w.open()
	for _, outstays := range []bool{false, true} {
		var breaker errgroup.Group
		w.must(b.Break(w.ctx, w.key))
		w.isRecorded(func() error {
			return a.once(func(ctx context.Context) error {
				breaker.Go(func() error { return b.Break(w.ctx, w.key) })
				w.awaitLoss(ctx)
				if outstays {
					b.visit(w.key)
				}
				return nil
			})
		}, distlock.ErrLost)
		w.must(breaker.Wait())
		b.findsDuplicate()
	}
}

func onceKeepsLongerWindow(w *world) {
	a, b := w.open(), w.open()
	w.isRecorded(func() error {
		return a.Do(w.ctx, w.key, func(context.Context) error {
			b.records(w.key.Once(longWindow))
			return nil
		}, distlock.Once(time.Millisecond), distlock.Lease(moment))
	}, distlock.ErrLost)
	time.Sleep(moment)
	a.findsDuplicate()
}

func onceInASet(w *world) {
	a, b := w.open(), w.open()
	before, after := scope.Key("a"), scope.Key("z")
	set := distlock.All(before, w.key.Once(longWindow), after)
	a.records(set)
	for _, key := range []distlock.Key{before, after} {
		w.want(b.Do(w.ctx, key.Once(longWindow), func(context.Context) error { return errDeclined }), errDeclined)
	}
	a.hold(before) // a duplicate does not wait for its other keys
	w.within(0, func() { w.want(b.Do(w.ctx, set, w.never), distlock.ErrDuplicate) })
}

func onceWithHoldAtLeast(w *world) {
	a, b := w.open(), w.open()
	a.records(w.key.Once(longWindow), distlock.HoldAtLeast(time.Minute))
	b.findsBusy(w.key)
	b.findsDuplicate()
}

func onceInAnOutage(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	w.want(a.once(func(context.Context) error {
		a.link.Cut()
		return nil
	}), distlock.ErrNotRecorded)
	b.findsBusy(w.key.Once(longWindow))
	a.link.Heal()
	w.want(b.once(w.never), distlock.ErrDuplicate)
}
