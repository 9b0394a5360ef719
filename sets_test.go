package distlock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

// distant is memlock behind a link that delays each request. Requests for one lock
// keep their order, and others need not, as on the masters of a Cluster.
type distant struct {
	*memlock.Backend
	delay  func() time.Duration
	claims atomic.Int32

	mu   sync.Mutex
	last map[string]chan struct{} // closed when the lock's latest request has arrived
}

func newDistant(store *memlock.Backend, delay func() time.Duration) *distant {
	return &distant{Backend: store, delay: delay, last: map[string]chan struct{}{}}
}

func (d *distant) send(lock string, request func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	previous, arrived := d.last[lock], make(chan struct{})
	d.last[lock] = arrived
	time.AfterFunc(d.delay(), func() {
		defer close(arrived)
		if previous != nil {
			<-previous
		}
		request()
	})
}

func (d *distant) Claim(t *driver.Ticket) {
	d.claims.Add(1)
	d.send(t.Lock, func() { d.Backend.Claim(t) })
}

func (d *distant) Release(t *driver.Ticket, keep time.Duration) {
	d.send(t.Lock, func() { d.Backend.Release(t, keep) })
}

func oneMillisecond() time.Duration { return time.Millisecond }

func firstKeys(n int) distlock.Key {
	keys := make([]distlock.Key, n)
	for i := range keys {
		keys[i] = Stock.Key(i)
	}
	return distlock.All(keys...)
}

func TestOneOfSimultaneousSingleAttemptsRuns(t *testing.T) {
	for seed := range uint64(3000) {
		synctest.Test(t, func(t *testing.T) {
			store, random := memlock.New(), rand.New(rand.NewPCG(seed, 0))
			var attempts sync.WaitGroup
			var ran atomic.Bool
			for process := range uint64(2 + random.IntN(3)) {
				jitter := rand.New(rand.NewPCG(seed, 1+process))
				locks := newLocker(newDistant(store, func() time.Duration { return time.Duration(1 + jitter.IntN(5e6)) }))
				set := distlock.Each(Stock, random.Perm(6)[random.IntN(6):]...)
				attempts.Go(func() {
					err := locks.Do(t.Context(), set, func(context.Context) error { ran.Store(true); return nil }, distlock.Wait(0))
					if err != nil && !errors.Is(err, distlock.ErrBusy) {
						t.Error(err)
					}
					wantErr(t, locks.Shutdown(t.Context()), nil)
				})
			}
			attempts.Wait()
			if !ran.Load() {
				t.Fatalf("with seed %d, every attempt at free keys got ErrBusy", seed)
			}
		})
	}
}

func TestUncontendedSetTakesFewRoundTrips(t *testing.T) {
	for _, c := range []struct {
		size       int
		wait       time.Duration
		roundTrips int
	}{{2, time.Second, 1}, {128, time.Second, 1}, {1024, time.Second, 2}, {2, 0, 2}, {128, 0, 2}, {1024, 0, 3}} {
		synctest.Test(t, func(t *testing.T) {
			link, began := newDistant(memlock.New(), oneMillisecond), time.Now()
			hold(t.Context(), t, newLocker(link), firstKeys(c.size), distlock.Wait(c.wait))
			if took := time.Since(began); int(took.Milliseconds()) != c.roundTrips || int(link.claims.Load()) != c.size {
				t.Errorf("%+v: took %v and %d claims", c, took, link.claims.Load())
			}
		})
	}
}

func TestSlowStoreIsNotAskedForASetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := newDistant(memlock.New(), func() time.Duration { return 2 * time.Second })
		hold(t.Context(), t, newLocker(link), firstKeys(1024), distlock.Wait(time.Minute))
		if claims := link.claims.Load(); claims != 1024 {
			t.Errorf("made %d claims", claims)
		}
	})
}

func TestSingleAttemptAtAHeldSetIsRefusedSoon(t *testing.T) {
	set := distlock.All(distlock.Name("a"), distlock.Name("b"), distlock.Name("c"))
	for held, within := range map[distlock.Key]time.Duration{
		set:                5 * time.Millisecond,
		distlock.Name("c"): 5 * time.Millisecond,
		distlock.Name("b"): 300 * time.Millisecond, // it got c, and so may have turned a rival away
	} {
		inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
			hold(t.Context(), t, a, held)
			began := time.Now()
			wantErr(t, newLocker(newDistant(store, oneMillisecond)).Do(t.Context(), set, nothing, distlock.Wait(0)), distlock.ErrBusy)
			if took := time.Since(began); took > within {
				t.Errorf("with %v held, the refusal took %v", held, took)
			}
		})
	}
}

func TestSetWithAWaitGetsNoOvertime(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		hold(t.Context(), t, a, distlock.Name("a"))
		set, began := distlock.All(distlock.Name("a"), distlock.Name("b")), time.Now()
		wantErr(t, newLocker(newDistant(store, oneMillisecond)).Do(t.Context(), set, nothing, distlock.Wait(20*time.Millisecond)), distlock.ErrBusy)
		if took := time.Since(began); took > 25*time.Millisecond {
			t.Errorf("a wait of 20ms took %v", took)
		}
	})
}

func TestOvertimeComesOutOfTheSecondThatAWaitMayRunOver(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, store *memlock.Backend) {
		hold(t.Context(), t, a, distlock.Name("b"))
		began := time.Now()
		link := newDistant(store, func() time.Duration {
			if time.Since(began) > 300*time.Millisecond {
				return time.Hour
			}
			return 100 * time.Millisecond
		})
		set := distlock.All(distlock.Name("a"), distlock.Name("b"), distlock.Name("c"))
		err := newLocker(link).Do(t.Context(), set, nothing, distlock.Wait(0))
		if took := time.Since(began); err == nil || took > time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}
