package backendtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/distlock/distlock"
)

// races are the properties of sets that many callers want at once.
func races() []property {
	return []property{
		{"OneOfSimultaneousAttemptsRuns", oneAttemptRuns},
		{"BigContendedSetsWasteFewClaims", bigSets},
		{"EachKeyOfASetKeepsItsOwnMode", capAndLock},
	}
}

// someOf returns a random set of one or more of the keys.
func someOf(random *rand.Rand, keys []distlock.Key) distlock.Key {
	random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return distlock.All(keys[random.IntN(len(keys)):]...)
}

func oneAttemptRuns(w *world) {
	ps, random := w.openMany(3), w.random(0)
	var ran atomic.Int32
	for round := range 60 {
		keys := make([]distlock.Key, 2+random.IntN(6))
		for i := range keys {
			keys[i] = scope.Key(round, i) // new, and so certainly free
		}
		var attempts sync.WaitGroup
		var refused atomic.Int32
		ready := make(chan struct{})
		for _, p := range ps {
			set := pick(random, distlock.All(keys...), someOf(random, keys))
			attempts.Go(func() {
				<-ready
				switch err := p.Do(w.ctx, set, nothing, distlock.Wait(0)); {
				case errors.Is(err, distlock.ErrBusy):
					refused.Add(1)
				case err == nil:
					ran.Add(1)
				case !errors.Is(err, distlock.ErrUnavailable): // as on a loaded machine
					w.Error(err)
				}
			})
		}
		close(ready)
		attempts.Wait()
		if int(refused.Load()) == len(ps) {
			w.Fatalf("in round %d, every attempt at %d free keys got ErrBusy", round, len(keys))
		}
	}
	if ran.Load() == 0 {
		w.Fatal("no attempt ran")
	}
}

// Rivals that each claimed the whole set, only to let go of it, would bury the
// winner's requests under their own.
func bigSets(w *world) {
	const size, rivals, turns = 1024, 4, 2
	common, spies, ps := distlock.All(numbered(size-1)...), make([]*spy, rivals), make([]*process, rivals)
	for i := range ps {
		backend, err := w.store.Open(longLease)
		w.must(err)
		spies[i] = &spy{Backend: backend}
		ps[i] = w.newProcess(spies[i])
	}
	w.crowd(ps, 1, turns, func(c caller) error {
		own := distlock.Name(fmt.Sprint("first-", c.Uint64())) // so that no one lock decides the race
		return c.Do(w.ctx, distlock.All(own, common), nothing, distlock.Wait(3*patience))
	})
	var claims int32
	for _, s := range spies {
		claims += s.claims.Load()
	}
	if needed := int32(size * rivals * turns); claims > 2*needed {
		w.Errorf("%d claims were made, where %d were needed", claims, needed)
	}
}

// order is the argument of a guarded function.
type order struct{ tenant, product int }

func (o order) tenantKey() distlock.Key  { return scope.Key("tenant", o.tenant) }
func (o order) productKey() distlock.Key { return scope.Key("product", o.product) }

const tenantCap = 3

// entryPoints returns each way to run work under a tenant's cap and a product's
// lock. They also spell those two modes in each way.
func entryPoints(p *process, work func(context.Context, order) (int, error)) []func(context.Context, order) (int, error) {
	both := func(_ context.Context, o order) distlock.Key {
		return distlock.All(o.tenantKey().MaxHolders(tenantCap), o.productKey())
	}
	productAlone := func(_ context.Context, o order) distlock.Key {
		return distlock.All(o.tenantKey(), o.productKey().Exclusive())
	}
	firstArg := func([]reflect.Type) (func([]reflect.Value) distlock.Key, error) {
		return func(args []reflect.Value) distlock.Key {
			o, _ := reflect.TypeAssert[order](args[0])
			return both(p.world.ctx, o)
		}, nil
	}
	return []func(context.Context, order) (int, error){
		func(ctx context.Context, o order) (int, error) {
			return 0, p.Do(ctx, both(ctx, o), func(ctx context.Context) error { _, err := work(ctx, o); return err })
		},
		func(ctx context.Context, o order) (int, error) {
			lock, err := p.Acquire(ctx, productAlone(ctx, o).MaxHolders(tenantCap), distlock.Shared())
			if err != nil {
				return 0, err
			}
			n, err := work(lock.Context(), o)
			return n, errors.Join(err, lock.Release())
		},
		func(ctx context.Context, o order) (int, error) {
			return distlock.Call(ctx, p.Locker, both(ctx, o), func(ctx context.Context) (int, error) { return work(ctx, o) })
		},
		distlock.Wrap(p.Locker, productAlone, work, distlock.MaxHolders(tenantCap)),
		distlock.WrapArgs(p.Locker, firstArg, work),
	}
}

func capAndLock(w *world) {
	w.needsModes()
	book, ps := w.newLedger(), w.openMany(3)
	w.crowd(ps, 6, 20, func(c caller) error {
		guards := entryPoints(c.process, func(_ context.Context, o order) (int, error) {
			defer book.enter(o.tenantKey(), &visit{by: c.process, limit: tenantCap})()
			defer book.enter(o.productKey(), &visit{by: c.process, limit: 1})()
			c.dawdle()
			return 0, nil
		})
		_, err := pick(c.Rand, guards...)(w.ctx, order{tenant: c.IntN(2), product: c.IntN(6)})
		return err
	})

	// Nor may the product's mode spread to the tenant: its cap can be reached.
	for _, guard := range entryPoints(ps[0], func(context.Context, order) (int, error) {
		for product := 1; product < tenantCap; product++ {
			lock := ps[1].hold(distlock.All(order{}.tenantKey().MaxHolders(tenantCap), order{product: product}.productKey()))
			defer func() { w.must(lock.Release()) }()
		}
		ps[2].findsBusy(order{}.tenantKey().MaxHolders(tenantCap))
		return 0, nil
	}) {
		_, err := guard(w.ctx, order{})
		w.must(err)
	}
}
