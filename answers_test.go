package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

// scripted is memlock, but for the claims that answer takes over by returning true.
type scripted struct {
	*memlock.Backend
	answer func(driver.Listener) bool
}

func (s scripted) Claim(t *driver.Ticket) {
	if !s.answer(t.Listener) {
		s.Backend.Claim(t)
	}
}

func failing(err error) scripted {
	return scripted{memlock.New(), func(l driver.Listener) bool { l.Failed(err); return true }}
}

func TestTicketThatWasLostAdmitsNobodyInAnyOrderOfAnswers(t *testing.T) {
	answers := map[rune]func(driver.Listener){
		'W': driver.Listener.Waiting,
		'G': func(l driver.Listener) { l.Granted(driver.Grant{Token: 1}) },
		'R': func(l driver.Listener) { l.Renewed(driver.Lease{}) },
		'L': func(l driver.Listener) { l.Lost(driver.ErrGone) },
		'X': func(l driver.Listener) { l.Released(nil) },
	}
	for _, order := range []string{"LG", "WLG", "LWG", "LGR", "RLG", "LLGG", "XLG", "LXXG", "GL", "GLG", "GLR"} {
		synctest.Test(t, func(t *testing.T) {
			var claimed atomic.Bool
			locks := newLocker(scripted{memlock.New(), func(l driver.Listener) bool {
				if claimed.Swap(true) {
					return false
				}
				for _, answer := range order {
					answers[answer](l)
				}
				return true
			}})
			token, err := distlock.Call(t.Context(), locks, product, func(ctx context.Context) (int64, error) {
				return distlock.Token(ctx, product)
			})
			if err != nil || token == 1 {
				t.Errorf("after the answers %s: token %d and error %v, want the token of a new ticket", order, token, err)
			}
			wantErr(t, locks.Shutdown(t.Context()), nil)
		})
	}
}

func TestFaultThatWillNotPassSaysSo(t *testing.T) {
	denied := fmt.Errorf("%w: NOPERM", driver.ErrRefused)
	for cause, want := range map[error]error{denied: distlock.ErrRefused, driver.ErrClosed: distlock.ErrShutdown, context.DeadlineExceeded: nil} {
		synctest.Test(t, func(t *testing.T) {
			locks := newLocker(failing(cause))
			for _, err := range []error{
				locks.Do(t.Context(), product, nothing),
				locks.Do(t.Context(), distlock.Each(Stock, 1, 2, 3), nothing),
				locks.Ping(t.Context()),
			} {
				wantErr(t, err, distlock.ErrUnavailable, cause.Error())
				for _, kind := range []error{distlock.ErrRefused, distlock.ErrShutdown, context.DeadlineExceeded} {
					if errors.Is(err, kind) != errors.Is(want, kind) {
						t.Errorf("whether %q matches %q: got %v", err, kind, errors.Is(err, kind))
					}
				}
			}
		})
	}
}

func TestNestedErrorCarriesTheRefusalThatItHides(t *testing.T) {
	locks, closed := newLocker(memlock.New()), newLocker(memlock.New())
	wantErr(t, closed.Shutdown(t.Context()), nil)
	for kind, refusal := range map[error]error{
		distlock.ErrShutdown:   closed.Do(t.Context(), other, nothing),
		distlock.ErrRefused:    newLocker(failing(driver.ErrRefused)).Do(t.Context(), other, nothing),
		distlock.ErrInvalidKey: locks.Do(t.Context(), Stock.Key(nil), nothing),
		distlock.ErrBusy:       fmt.Errorf("restock: %w", distlock.ErrBusy),
	} {
		err := locks.Do(t.Context(), product, func(ctx context.Context) error {
			return locks.Do(ctx, product, func(context.Context) error { return refusal })
		})
		nested, ok := errors.AsType[*distlock.NestedError](err)
		if _, asValue := errors.AsType[distlock.NestedError](err); !ok || !asValue || errors.Is(err, kind) || errors.Is(err, distlock.ErrUnavailable) {
			t.Fatalf("%q should be a NestedError, and match no refusal", err)
		}
		wantErr(t, nested.Refusal, kind)
	}
}

// pinged is memlock with a Ping of its own.
type pinged struct {
	*memlock.Backend
	ping func(context.Context) error
}

func (p pinged) Ping(ctx context.Context) error { return p.ping(ctx) }

func TestPingFailsWheneverAFreeLockWouldNotBeGranted(t *testing.T) {
	for why, backend := range map[string]distlock.Backend{
		"did not answer":    scripted{memlock.New(), func(driver.Listener) bool { return true }},
		"does not grant":    scripted{memlock.New(), func(l driver.Listener) bool { l.Waiting(); return true }},
		"no longer has it":  scripted{memlock.New(), func(l driver.Listener) bool { l.Granted(driver.Grant{}); l.Lost(driver.ErrGone); return true }},
		"a master is down":  pinged{memlock.New(), func(context.Context) error { return errors.New("a master is down") }},
		"deadline exceeded": pinged{memlock.New(), func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := newLocker(backend).Ping(t.Context())
			wantErr(t, err, distlock.ErrUnavailable, why)
			if took := time.Since(began); took > time.Second || errors.Is(err, distlock.ErrLost) {
				t.Errorf("got %q after %v", err, took)
			}
		})
	}
}

// unseen is an Observer that panics if it is told anything.
type unseen struct{ distlock.Observer }

func TestPingIsNotObserved(t *testing.T) {
	locks := newLocker(pinged{memlock.New(), nothing}, distlock.Observe(unseen{}))
	wantErr(t, locks.Ping(t.Context()), nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, locks.Ping(ctx), context.Canceled)
}
