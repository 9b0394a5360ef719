package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/lockctx"
)

// candidate is a call of Lead whose function runs until its context ends.
type candidate struct {
	terms   atomic.Int32
	leading atomic.Bool
	done    <-chan error
	resign  context.CancelFunc
}

func campaign(t *testing.T, l *distlock.Locker, opts ...distlock.Option) *candidate {
	ctx, cancel := context.WithCancel(t.Context())
	c := &candidate{resign: cancel}
	c.done = start(func() error {
		return l.Lead(ctx, product, func(ctx context.Context) error {
			c.terms.Add(1)
			c.leading.Store(true)
			defer c.leading.Store(false)
			<-ctx.Done()
			return context.Cause(ctx)
		}, opts...)
	})
	return c
}

// want gives c a minute, which is longer than any wait or back-off, and then checks it.
func (c *candidate) want(t *testing.T, leading bool, terms int32) {
	t.Helper()
	time.Sleep(time.Minute)
	if c.leading.Load() != leading || c.terms.Load() != terms {
		t.Fatalf("leading is %t after %d terms, want %t after %d", c.leading.Load(), c.terms.Load(), leading, terms)
	}
}

// moodyStore fails every claim for as long as it has a fault.
type moodyStore struct {
	*memlock.Backend
	fault  atomic.Pointer[error]
	traits driver.Traits
	lease  atomic.Int64 // the latest claim's MaxLease
}

func (s *moodyStore) Traits() driver.Traits { return s.traits }

func (s *moodyStore) Claim(t *driver.Ticket) {
	s.lease.Store(int64(t.MaxLease))
	if fault := s.fault.Load(); fault != nil {
		t.Listener.Failed(*fault)
		return
	}
	s.Backend.Claim(t)
}

func TestALeaderWhoLosesItsKeyQueuesAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		first, second := campaign(t, a), campaign(t, b)
		first.want(t, true, 1)
		second.want(t, false, 0)
		wantErr(t, a.Break(t.Context(), product), nil)
		first.want(t, false, 1)
		second.want(t, true, 1)
		second.resign()
		wantErr(t, <-second.done, context.Canceled)
		first.want(t, true, 2)
	})
}

func TestALeadersTermsNeverOverlap(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, _ *memlock.Backend) {
		var began []time.Time
		wantErr(t, a.Lead(t.Context(), product, func(ctx context.Context) error {
			if began = append(began, time.Now()); len(began) == 1 {
				wantErr(t, a.Break(t.Context(), product), nil)
				time.Sleep(time.Hour)
				return errors.New("whatever it says after a loss")
			}
			return nil
		}), nil)
		if len(began) != 2 || began[1].Sub(began[0]) <= time.Hour {
			t.Errorf("the terms began at %v", began)
		}
	})
}

func TestLeadReturnsWhatItsFunctionDoesWithoutALoss(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		wantErr(t, a.Lead(t.Context(), product, nothing), nil)
		wantErr(t, a.Lead(t.Context(), product, func(ctx context.Context) error {
			return a.Do(ctx, other, func(ctx context.Context) error { return a.Break(ctx, other) })
		}), distlock.ErrLost, other.String())
		err := a.Lead(t.Context(), product, func(context.Context) error { return distlock.ErrBusy })
		if _, nested := errors.AsType[*distlock.NestedError](err); !nested {
			t.Errorf("a nested refusal came back as %v", err)
		}
		wantPanic(t, "boom", func() { _ = a.Lead(t.Context(), product, func(context.Context) error { panic("boom") }) })
		if !isFree(b, product) {
			t.Error("the lock was not released")
		}
	})
}

func TestLeadWaitsOutOnlyFaultsThatPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &moodyStore{Backend: memlock.New()}
		store.fault.Store(new(errors.New("connection refused")))
		l := newLocker(store, distlock.MaxWaiters(1))
		first, crowded := campaign(t, l), campaign(t, l)
		first.want(t, false, 0)
		store.fault.Store(nil)
		first.want(t, true, 1)
		first.resign()
		crowded.want(t, true, 1)
		store.fault.Store(new(fmt.Errorf("%w: NOPERM", driver.ErrRefused)))
		wantErr(t, l.Break(t.Context(), product), nil)
		wantErr(t, <-crowded.done, distlock.ErrRefused, "NOPERM")
	})
}

func TestShutdownEndsLeadersAndCandidates(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, store *memlock.Backend) {
		unsaved := errors.New("could not save")
		untidy := start(func() error {
			return a.Lead(t.Context(), other, func(ctx context.Context) error { <-ctx.Done(); return unsaved })
		})
		leader, waiting, elsewhere := campaign(t, a), campaign(t, a), campaign(t, b)
		wantErr(t, a.Shutdown(t.Context()), nil)
		wantAll(t, []<-chan error{leader.done, waiting.done, campaign(t, a).done}, distlock.ErrShutdown)
		err := <-untidy
		wantErr(t, err, distlock.ErrShutdown)
		wantErr(t, err, unsaved)
		waiting.want(t, false, 0)
		elsewhere.want(t, true, 1)
		wantErr(t, store.Close(), nil)
		wantErr(t, <-elsewhere.done, distlock.ErrShutdown)
	})
}

func TestLeadRefusesWhatMakesNoSense(t *testing.T) {
	l := newLocker(memlock.New())
	for text, opt := range map[string]distlock.Option{
		"Once":     distlock.Once(time.Second),
		"Wait":     distlock.Wait(time.Second),
		"Lease":    distlock.Lease(time.Second),
		"TTL(3µs)": distlock.TTL(3000),
	} {
		wantErr(t, l.Lead(t.Context(), product, nothing, opt), distlock.ErrInvalidOption, text)
	}
	wantErr(t, l.Lead(t.Context(), distlock.Name(""), nothing), distlock.ErrInvalidKey)
	wantErr(t, l.Lead(t.Context(), product.Once(time.Second), nothing), distlock.ErrInvalidOption, "Once")
	holder := hold(t.Context(), t, l, product).Context()
	wantErr(t, l.Lead(holder, distlock.All(product, other), nothing), distlock.ErrInvalidOption, "already holds")
	wantErr(t, l.Lead(holder, other, nothing), nil)
}

func TestTheStoreIsAskedForTheShorterOfTTLAndLease(t *testing.T) {
	store := &moodyStore{Backend: memlock.New()}
	for lease, want := range map[time.Duration]time.Duration{2 * time.Second: 2 * time.Second, time.Hour: 3 * time.Second} {
		wantErr(t, newLocker(store).Do(t.Context(), product, nothing, distlock.TTL(3*time.Second), distlock.Lease(lease)), nil)
		if got := time.Duration(store.lease.Load()); got != want {
			t.Errorf("with Lease(%v) the store was asked for %v, want %v", lease, got, want)
		}
	}
}

func TestAStoreOfSessionsRefusesOnlyAShorterTTL(t *testing.T) {
	l := newLocker(&moodyStore{Backend: memlock.New(), traits: driver.Traits{Sessions: true, Lease: 5 * time.Second}})
	wantErr(t, l.Lead(t.Context(), product, nothing, distlock.TTL(3*time.Second)), distlock.ErrInvalidOption, "ttl=")
	wantErr(t, l.Lead(t.Context(), product, nothing, distlock.TTL(5*time.Second)), nil)
}

// Nobody else sees such a loss, and after a move to another store it comes in every term.
func TestALeaderThatAFenceOvertakesLogsWhy(t *testing.T) {
	var log strings.Builder
	l := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	var terms int
	wantErr(t, l.Lead(t.Context(), distlock.Name("leader"), func(ctx context.Context) error {
		if terms++; terms > 1 {
			return nil
		}
		holder := ctx.Value(lockctx.Key{}).(interface{ Overtaken(string, error) error })
		return holder.Overtaken("leader", errors.New("reset the fence"))
	}), nil)
	if terms != 2 || !strings.Contains(log.String(), "reset the fence") {
		t.Errorf("after %d terms the log is %q", terms, log.String())
	}
}
