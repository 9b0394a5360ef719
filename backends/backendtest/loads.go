package backendtest

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
)

// loads are the properties that take many calls to show.
func loads() []property {
	return []property{
		{"TenThousandKeysLeaveNothing", manyKeys},
		{"QueueFollowsTheRule", followsTheModel},
		{"OneHolderAtATimeWithRisingTokens", oneHolderAtATime},
		{"MixedModesKeepTheirLimits", mixedModes},
		{"NoModeStarvesAnother", noStarvation},
		{"OppositeTransfersKeepTheTotal", oppositeTransfers},
		{"OverlappingSetsProgressDespiteCancels", overlappingSets},
		{"CancelsAndPanicsLeaveNothing", cancelsAndPanics},
	}
}

// caller is one goroutine of a crowd.
type caller struct {
	*process
	*rand.Rand
}

// crowd has so many callers in each process take so many steps, and waits for them.
func (w *world) crowd(ps []*process, callersEach, steps int, step func(caller) error) {
	w.Helper()
	var callers sync.WaitGroup
	for i := range len(ps) * callersEach {
		c := caller{ps[i%len(ps)], w.random(i)}
		callers.Go(func() {
			for n := 0; n < steps && !w.Failed(); n++ {
				if err := step(c); err != nil {
					w.Error(err)
				}
			}
		})
	}
	callers.Wait()
}

// upTo returns a random duration below d.
func (c caller) upTo(d time.Duration) time.Duration { return time.Duration(c.Int64N(int64(d))) }

func (c caller) dawdle() { time.Sleep(c.upTo(500 * time.Microsecond)) }

// impatiently calls do with a context that ends within d, and forgives that.
func (c caller) impatiently(d time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.world.ctx, c.upTo(d))
	defer cancel()
	if err := do(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// anyLimit is exclusive half of the time.
func (w *world) anyLimit(random *rand.Rand) int {
	if w.NoModes {
		return 1
	}
	return pick(random, 1, 1, 1, 1, 2, 3, driver.Unlimited, driver.Unlimited)
}

// anyOrder is Fair or the default. The zero Option changes nothing.
func (w *world) anyOrder(random *rand.Rand) distlock.Option {
	return pick(random, w.ifModes(distlock.Fair()), distlock.Option{})
}

func manyKeys(w *world) {
	var next atomic.Int64
	w.crowd(w.openMany(2), 100, 50, func(c caller) error { return c.Do(w.ctx, scope.Key(next.Add(1)), nothing) })
}

func oneHolderAtATime(w *world) {
	book := w.newLedger()
	w.crowd(w.openMany(4), 8, 100, func(c caller) error {
		return book.do(w.ctx, c.process, []distlock.Key{w.key}, 1, runtime.Gosched)
	})
}

func mixedModes(w *world) {
	book, keys := w.newLedger(), numbered(2)
	w.crowd(w.openMany(3), 6, 25, func(c caller) error {
		lease := pick(c.Rand, distlock.Option{}, distlock.Lease(time.Hour))
		var least distlock.Option
		if c.IntN(50) == 0 { // seldom, since waiters may learn of a kept lock's end only by polling
			least = distlock.HoldAtLeast(2 * time.Millisecond)
		}
		return book.do(w.ctx, c.process, keys[c.IntN(2):], w.anyLimit(c.Rand), c.dawdle, w.anyOrder(c.Rand), lease, least)
	})
}

// A crowd keeps the lock in use without a gap, and a lone caller in another
// process, and one in the crowd's own, must still get in.
func noStarvation(w *world) {
	w.needsModes()
	a, b := w.open(), w.open()
	for _, hogs := range []int{1, 3, driver.Unlimited} {
		ctx, stop := context.WithCancel(w.ctx)
		var crowd sync.WaitGroup
		var entries atomic.Int32
		for range 8 {
			crowd.Go(func() {
				for ctx.Err() == nil {
					_ = a.Do(ctx, w.key, func(context.Context) error {
						entries.Add(1)
						time.Sleep(2 * time.Millisecond)
						return nil
					}, mode(hogs))
				}
			})
		}
		w.background.Go(crowd.Wait)
		for _, p := range []*process{a, b} {
			for _, lone := range []distlock.Option{exclusive(), distlock.Fair(), distlock.Shared()} {
				seen := entries.Load()
				w.eventually(func() error {
					if entries.Load() < seen+8 {
						return errors.New("the crowd makes no progress")
					}
					return nil
				})
				w.within(0, p.start(w.key, lone).passes)
			}
		}
		stop()
		crowd.Wait()
	}
}

func oppositeTransfers(w *world) {
	book, accounts := w.newLedger(), numbered(10)
	// Atomic only because the race detector cannot see a lock on a server.
	balances := make([]atomic.Int64, len(accounts))
	add := func(account int, amount int64) {
		balance := balances[account].Load()
		runtime.Gosched()
		balances[account].Store(balance + amount)
	}
	w.crowd(w.openMany(4), 4, 30, func(c caller) error {
		from, to, amount := c.IntN(len(accounts)), c.IntN(len(accounts)), 1+c.Int64N(100)
		return book.do(w.ctx, c.process, []distlock.Key{accounts[from], accounts[to]}, 1, func() {
			add(from, -amount)
			add(to, amount)
		})
	})
	var total int64
	for i := range balances {
		total += balances[i].Load()
	}
	if total != 0 {
		w.Errorf("the total has changed by %d", total)
	}
}

func overlappingSets(w *world) {
	book, a, b := w.newLedger(), scope.Key("a"), scope.Key("b")
	w.crowd(w.openMany(3), 3, 25, func(c caller) error {
		keys := pick(c.Rand, []distlock.Key{a, b}, []distlock.Key{b, a}, []distlock.Key{a, a}, []distlock.Key{b})
		take := func(ctx context.Context) error { return book.do(ctx, c.process, keys, 1, c.dawdle) }
		return errors.Join(c.impatiently(5*time.Millisecond, take), take(w.ctx))
	})
}

// No ticket may be renewed for ever after its caller has gone. The world checks
// that at the end.
func cancelsAndPanics(w *world) {
	book, keys := w.newLedger(), numbered(8)
	deliberate := errors.New("a deliberate panic")
	w.crowd(w.openMany(3), 10, 100, func(c caller) error {
		defer func() {
			if value := recover(); value != nil && value != any(deliberate) {
				panic(value)
			}
		}()
		work := pick(c.Rand, c.dawdle, runtime.Gosched, func() { panic(deliberate) })
		return c.impatiently(pick(c.Rand, time.Millisecond, 10*time.Millisecond, 50*time.Millisecond), func(ctx context.Context) error {
			return book.do(ctx, c.process, []distlock.Key{pick(c.Rand, keys...)}, w.anyLimit(c.Rand), work, w.anyOrder(c.Rand))
		})
	})
}
