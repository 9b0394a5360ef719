package backendtest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/distlock/distlock"
)

// sets are the properties of calls that take several locks.
func sets() []property {
	return []property{
		{"SetHoldsEachOfItsLocks", setHoldsEach},
		{"SetIsAllOrNone", allOrNone},
		{"SetHasOneWait", oneWait},
		{"LosingOneOfASetLosesAll", losingOneLosesAll},
		{"SetsTakeEveryMode", setModes},
	}
}

// numbered returns n keys.
func numbered(n int) []distlock.Key {
	keys := make([]distlock.Key, n)
	for i := range keys {
		keys[i] = scope.Key(i)
	}
	return keys
}

func setHoldsEach(w *world) {
	a, b, keys := w.open(), w.open(), numbered(50)
	cart := distlock.All(append(keys, keys[0])...)
	lock := a.hold(cart)
	for _, key := range keys {
		w.token(lock.Context(), key)
		b.findsBusy(key)
	}
	b.findsFreeAfter(cart, func() { w.must(lock.Release()) })
}

func allOrNone(w *world) {
	a, b, keys := w.open(), w.open(), numbered(3)
	for _, taken := range keys {
		lock := a.hold(taken)
		b.findsBusy(distlock.All(keys...))
		b.findsBusy(distlock.All(keys...), distlock.Wait(moment))
		quitter := b.start(distlock.All(keys...))
		w.awaitQueue(taken, 1, 1)
		quitter.cancel()
		quitter.ends(context.Canceled)
		for _, key := range keys {
			if key != taken {
				w.awaitQueue(key, 0, 0)
			}
		}
		w.awaitQueue(taken, 1, 0)
		w.must(lock.Release())
	}
}

// The locks come free one by one, each well within the wait of the one before.
func oneWait(w *world) {
	const wait = time.Second
	a, b, keys := w.open(), w.open(), numbered(8)
	slices.SortFunc(keys, func(x, y distlock.Key) int { return strings.Compare(x.String(), y.String()) })
	locks := make([]*distlock.Lock, len(keys))
	for i, key := range keys {
		locks[i] = a.hold(key)
	}
	w.background.Go(func() {
		for _, lock := range locks {
			select {
			case <-time.After(wait * 3 / 4):
				_ = lock.Release()
			case <-w.ctx.Done():
			}
		}
	})
	w.within(wait+allowance, func() { b.findsBusy(distlock.All(keys...), distlock.Wait(wait)) })
}

func losingOneLosesAll(w *world) {
	w.needsInspection()
	keys := numbered(3)
	lock := w.open().hold(distlock.All(keys...))
	w.must(w.operator.Break(w.ctx, keys[1]))
	w.awaitLoss(lock.Context())
	_, err := distlock.Token(lock.Context(), keys[0])
	w.want(err, distlock.ErrLost)
	w.want(lock.Release(), distlock.ErrLost)
}

func setModes(w *world) {
	w.needsModes()
	ps, keys := w.openMany(3), numbered(3)
	for _, mode := range []distlock.Option{distlock.Shared(), distlock.MaxHolders(2)} {
		left, right := ps[0].hold(distlock.All(keys[:2]...), mode), ps[1].hold(distlock.All(keys[1:]...), mode)
		writer := ps[2].start(distlock.All(keys...), distlock.Fair())
		w.must(left.Release())
		writer.staysOut()
		w.must(right.Release())
		writer.passes()
	}
}
