package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/engine"
)

// puppet is a Store and a Watcher that does as a test says. Its rig notes what the
// Listeners hear, and what is applied.
type puppet struct {
	*rig
	batched engine.Batched

	guard   sync.Mutex
	link    *engine.Link
	watch   engine.WatchID // the latest
	connect func() error
	look    func() (engine.View, error)
	apply   func(*engine.Op) engine.Result
}

func withPuppet(t *testing.T, prepare, test func(*puppet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &puppet{rig: &rig{t: t}, connect: func() error { return nil }, look: goodFor(time.Hour), apply: grantAll}
		prepare(p)
		config := engine.Config{Name: "the puppet", Traits: driver.Traits{Lease: lease}, RequestTimeout: time.Minute}
		p.batched = engine.NewBatched(p, config, batch.Limits{Size: 8, InFlight: 1, Overlap: 8})
		p.e = p.batched.Engine
		defer p.e.Close()
		synctest.Wait()
		test(p)
	})
}

func asIs(*puppet) {}

func goodFor(d time.Duration) func() (engine.View, error) {
	return func() (engine.View, error) { return engine.View{Until: time.Now().Add(d)}, nil }
}

func pausedFor(d time.Duration) func() (engine.View, error) {
	view := engine.View{Until: time.Now().Add(time.Hour), GrantsFrom: time.Now().Add(d)}
	return func() (engine.View, error) { return view, nil }
}

func grantAll(op *engine.Op) engine.Result {
	if op.Verb.Claims() {
		return engine.Result{Outcome: engine.Granted}
	}
	return engine.Result{Outcome: engine.Done}
}

// pull reads or changes the puppet's behaviour.
func pull[T any](p *puppet, do func() T) T {
	p.guard.Lock()
	defer p.guard.Unlock()
	return do()
}

func (p *puppet) set(change func()) { pull(p, func() bool { change(); return true }) }

func (p *puppet) currentLink() *engine.Link { return pull(p, func() *engine.Link { return p.link }) }

func (p *puppet) Connect(link *engine.Link) (engine.Conn, error) {
	return p, pull(p, func() error { p.link = link; return p.connect() })
}

func (p *puppet) Explain(err error) error { return fmt.Errorf("explained: %w", err) }

func (p *puppet) Look(context.Context) (view engine.View, err error) {
	p.set(func() { view, err = p.look() })
	return view, err
}

func (p *puppet) Apply(_ context.Context, ops []*engine.Op, results []engine.Result) error {
	apply := pull(p, func() func(*engine.Op) engine.Result { return p.apply })
	for i, op := range ops {
		p.Send(new(*op))
		results[i] = apply(op)
	}
	return nil
}

func (p *puppet) Watch(id engine.WatchID, _ string) { p.set(func() { p.watch = id }) }
func (p *puppet) Unwatch(engine.WatchID)            { p.note("unwatched") }

func (p *puppet) depart(n int) {
	p.currentLink().Departed(pull(p, func() engine.WatchID { return p.watch }), n)
}

func (p *puppet) hold(lock string) *driver.Ticket {
	p.t.Helper()
	t := p.claim(lock)
	p.sends(engine.FirstClaim)
	p.hears("granted 10s")
	return t
}

func TestPauseHoldsBackOnlyClaims(t *testing.T) {
	withPuppet(t, asIs, func(p *puppet) {
		holder := p.hold("a")
		p.set(func() { p.look = pausedFor(time.Minute) })
		p.currentLink().LookNow()
		synctest.Wait()
		p.claim("b")
		p.sends()
		p.hears("failed: the puppet has restarted, been replaced or lost data, and may have forgotten locks that are still held, so none is granted for another 1m0s")
		p.e.Renew(holder)
		p.sends(engine.Renew)
		p.hears("renewed 10s")
		time.Sleep(time.Minute)
		p.hold("b")
	})
}

func TestOpeningWaitsOutOnlyAShortPause(t *testing.T) {
	for pause, want := range map[time.Duration]time.Duration{0: 0, 2500 * time.Millisecond: 2500 * time.Millisecond, 4 * time.Second: 0} {
		withPuppet(t, func(p *puppet) { p.look = pausedFor(pause) }, func(p *puppet) {
			began := time.Now()
			if err := p.batched.AwaitReady(p.t.Context(), 1); err != nil || time.Since(began) != want {
				t.Errorf("in a pause of %v it took %v, and gave %v", pause, time.Since(began), err)
			}
		})
	}
}

func TestOpeningTriesAgainUnlessRefused(t *testing.T) {
	for fault, want := range map[error]int{errDown: 3, driver.ErrRefused: 1} {
		attempts := 0
		withPuppet(t, func(p *puppet) { p.connect = func() error { attempts++; return fault } }, func(p *puppet) {
			err := p.batched.AwaitReady(p.t.Context(), 3)
			if !errors.Is(err, fault) || !strings.HasPrefix(err.Error(), "explained") || attempts != want {
				t.Errorf("got %v after %d attempts, want %v after %d", err, attempts, fault, want)
			}
		})
	}
}

// leaseEnd is a Listener that notes when its latest lease ends.
type leaseEnd struct {
	*rig
	at time.Time
}

func (l *leaseEnd) Granted(g driver.Grant)   { l.Renewed(g.Lease) }
func (l *leaseEnd) Renewed(got driver.Lease) { l.at = got.Start.Add(got.TTL) }

func TestNoLeaseOutlastsTheLastGoodLook(t *testing.T) {
	const promise = lease + 2*time.Second
	withPuppet(t, func(p *puppet) { p.look = goodFor(promise) }, func(p *puppet) {
		looked, heard := time.Now(), &leaseEnd{rig: p.rig}
		p.set(func() { p.look = func() (engine.View, error) { return engine.View{}, errDown } })
		holder := &driver.Ticket{Lock: "a", Limit: 1, Listener: heard}
		p.e.Claim(holder)
		p.sends(engine.FirstClaim)
		ends := []time.Duration{heard.at.Sub(looked)}
		for range 2 {
			time.Sleep(4 * time.Second)
			p.e.Renew(holder)
			p.sends(engine.Renew)
			ends = append(ends, heard.at.Sub(looked))
		}
		if want := []time.Duration{lease, promise, promise}; !slices.Equal(ends, want) {
			t.Errorf("the leases ended at %v, want %v", ends, want)
		}
		p.hears("failed: explained: down") // by then too little of the promise was left
		p.claim("b")
		p.sends()
		p.hears("failed: explained: down")
	})
}

func TestChangedViewHasHoldersAskedAbout(t *testing.T) {
	withPuppet(t, asIs, func(p *puppet) {
		p.hold("a")
		p.set(func() {
			p.look = func() (engine.View, error) { return engine.View{Until: time.Now().Add(time.Hour), Changed: true}, nil }
			p.apply = func(*engine.Op) engine.Result { return engine.Result{Outcome: engine.Absent} }
		})
		time.Sleep(time.Second)
		p.hears("lost: " + driver.ErrGone.Error())
	})
}

func TestLossOfAllReachesAGrantThatWasOnItsWay(t *testing.T) {
	withPuppet(t, asIs, func(p *puppet) {
		p.set(func() {
			p.connect = func() error { return errDown }
			p.apply = func(op *engine.Op) engine.Result {
				p.currentLink().LoseAll(errors.New("wiped"))
				time.Sleep(time.Second)
				return grantAll(op)
			}
		})
		p.claim("a")
		time.Sleep(2 * time.Second)
		p.hears("granted 10s", "lost: "+driver.ErrGone.Error())
		p.claim("b")
		p.hears("failed: explained: down")
	})
}

func waitBehind(ahead engine.Obstacle) func(*engine.Op) engine.Result {
	return func(*engine.Op) engine.Result { return engine.Result{Outcome: engine.Waiting, Obstacle: ahead} }
}

// sleeper claims a lock, and starts its watch.
func (p *puppet) sleeper() *driver.Ticket {
	p.t.Helper()
	t := p.claim("a")
	p.sends(engine.FirstClaim)
	p.depart(engine.Everyone)
	p.sends(engine.Claim)
	return t
}

func TestWaiterSleepsUntilEnoughHaveLeft(t *testing.T) {
	withPuppet(t, func(p *puppet) { p.apply = waitBehind(engine.Obstacle{Tickets: 3}) }, func(p *puppet) {
		p.sleeper()
		p.depart(2)
		time.Sleep(time.Minute)
		p.sends()
		p.depart(1)
		p.sends(engine.Claim)
	})
}

func TestWaiterPollsOnceItsObstacleMayHaveExpired(t *testing.T) {
	withPuppet(t, func(p *puppet) {
		p.apply = waitBehind(engine.Obstacle{Tickets: 1, Expiry: time.Now().Add(time.Minute)})
	}, func(p *puppet) {
		p.sleeper()
		time.Sleep(time.Minute - 1)
		p.sends()
		time.Sleep(heartbeat)
		p.sends(engine.Heartbeat)
	})
}

func TestDepartureDuringARequestIsNotMissed(t *testing.T) {
	waits := waitBehind(engine.Obstacle{Tickets: 1})
	withPuppet(t, func(p *puppet) { p.apply = waits }, func(p *puppet) {
		waiter := p.sleeper()
		leave := sync.OnceFunc(func() { p.depart(1) })
		p.set(func() { p.apply = func(op *engine.Op) engine.Result { leave(); return waits(op) } })
		p.e.Claim(waiter)
		p.sends(engine.Claim, engine.Claim)
	})
}

func TestWaitersAreWokenThoughTheirWatchWasDroppedDuringTheRequest(t *testing.T) {
	waits := waitBehind(engine.Obstacle{Tickets: 2})
	withPuppet(t, func(p *puppet) { p.apply = waits }, func(p *puppet) {
		earlier := p.sleeper()
		p.set(func() { p.apply = grantAll })
		p.e.Release(earlier, 0)
		p.sends(engine.Release)
		p.set(func() {
			p.apply = func(op *engine.Op) engine.Result {
				// The two claims gather behind the try, and outlast the idle watch.
				time.Sleep(map[engine.Verb]time.Duration{engine.Try: time.Millisecond, engine.FirstClaim: 2 * time.Second}[op.Verb])
				return waits(op)
			}
		})
		p.e.Claim(&driver.Ticket{Lock: "b", Limit: 1, Listener: p.rig, Try: true})
		p.sends(engine.Try)
		p.claim("a")
		p.claim("a")
		time.Sleep(4100 * time.Millisecond)
		p.sends(engine.FirstClaim, engine.FirstClaim)
		p.depart(engine.Everyone) // the new watch cannot know who left before it
		p.sends(engine.Claim, engine.Claim)
	})
}

func TestEveryTicketIsAskedAboutOnANewLinkOnceItsPauseIsOver(t *testing.T) {
	withPuppet(t, asIs, func(p *puppet) {
		p.hold("held")
		p.set(func() { p.apply = waitBehind(engine.Obstacle{Tickets: 1}) })
		p.sleeper()
		p.claim("a")
		p.sends(engine.FirstClaim)
		p.set(func() { p.look = pausedFor(1990 * time.Millisecond) })
		p.currentLink().End(errDown)
		time.Sleep(1980 * time.Millisecond)
		p.sends()
		time.Sleep(15 * time.Millisecond)
		p.sends(engine.Renew, engine.Claim, engine.Claim)
	})
}
