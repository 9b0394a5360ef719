package distlock_test

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unique"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

// moment is long enough for a hold to be described.
const moment = 1500 * time.Millisecond

// here returns the line that calls it, as a Caller's Site.
func here() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprint(path.Base(path.Dir(file)), "/caller_test.go:", line)
}

// callerOf lets a moment pass, and describes key's first holder.
func callerOf(t *testing.T, l *distlock.Locker, key distlock.Key) distlock.Caller {
	t.Helper()
	time.Sleep(moment)
	status, err := l.Status(context.Background(), key)
	wantErr(t, err, nil)
	return status.Holders[0].Caller
}

// journal is a log that a test can read while it is written.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) option() distlock.LockerOption {
	return distlock.Logger(slog.New(slog.NewTextHandler(j, nil)))
}

// task gives a method value, which has no line of its own.
type task func(context.Context) error

func (f task) run(ctx context.Context) error { return f(ctx) }

func TestAFunctionLiteralStaysOffTheHeap(t *testing.T) {
	l, calls := newLocker(memlock.New()), 0
	named := testing.AllocsPerRun(1000, func() { _ = l.Do(t.Context(), product, nothing) })
	literal := testing.AllocsPerRun(1000, func() {
		_ = l.Do(t.Context(), product, func(context.Context) error { calls++; return nil })
	})
	if literal > named {
		t.Errorf("a literal costs %v allocations, and a named function %v", literal, named)
	}
}

func TestEveryEntryPointShowsTheApplicationsLineAndNote(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		ctx := distlock.WithNote(t.Context(), "a note")
		var got distlock.Caller
		look := func(context.Context) error { got = callerOf(t, b, product); return nil }
		lookAt := func(ctx context.Context, _ int) (int, error) { return 0, look(ctx) }
		lookAtAll := func(ctx context.Context, _ []int) ([]distlock.Result[int], error) {
			return make([]distlock.Result[int], 1), look(ctx)
		}
		check := func(site string, err error) {
			t.Helper()
			wantErr(t, err, nil)
			if got.Site != site || got.Note != "a note" {
				t.Errorf("got %+v, want the site %s", got, site)
			}
			got = distlock.Caller{}
		}
		errOf := func(_ int, err error) error { return err }
		use := func(guarded func(context.Context, int) (int, error)) error { return errOf(guarded(ctx, 42)) }
		finish := func(lock *distlock.Lock, err error) error {
			wantErr(t, err, nil)
			_ = look(ctx)
			return lock.Release()
		}
		helper := func() error { return a.Do(ctx, product, look, distlock.CalledFrom(1)) }
		literalSite, literal := here(), func(ctx context.Context) error { return look(ctx) }

		check(here(), a.Do(ctx, product, func(ctx context.Context) error { return look(ctx) }))
		check(literalSite, a.Do(ctx, product, literal))
		check(here(), a.Do(ctx, product, literal, distlock.CalledFrom(0)))
		check("distlock_test.task.run", a.Do(ctx, product, task(look).run))
		check(literalSite, a.Do(ctx, distlock.All(product, other), literal))
		check(literalSite, a.Do(ctx, product, literal, distlock.Once(time.Second)))
		check(literalSite, a.Do(ctx, product, literal, distlock.DeclaredAt(nil)))
		check(here(), finish(a.Acquire(ctx, product)))
		check(literalSite, finish(a.Acquire(ctx, product, distlock.DeclaredAt(literal))))
		check(here(), errOf(distlock.Call(ctx, a, product, func(ctx context.Context) (int, error) { return lookAt(ctx, 0) })))
		check(here(), use(distlock.Wrap(a, byID, lookAt)))
		check(here(), use(distlock.WrapArgs(a, keyfunc.Args(Stock, 0), lookAt)))
		check(here(), use(distlock.WrapBatch(a, byID, lookAtAll)))
		check(here(), a.Lead(ctx, product, look))
		check(here(), helper())
	})
}

// withTurns is a store with a round trip, so that a ticket passes from caller to caller. It
// counts claims and renewals.
type withTurns struct {
	*memlock.Backend
	claims, renewals atomic.Int32
}

type turnGiver struct{ driver.Listener }

func (l turnGiver) Granted(g driver.Grant) {
	g.RoundTrip, g.SpareTokens = time.Millisecond, 100
	l.Listener.Granted(g)
}

func (d *withTurns) Claim(t *driver.Ticket) {
	d.claims.Add(1)
	t.Listener = turnGiver{t.Listener}
	d.Backend.Claim(t)
}

func (d *withTurns) Renew(t *driver.Ticket) {
	d.renewals.Add(1)
	d.Backend.Renew(t)
}

func TestATicketThatHasPassedOnDescribesItsPresentCaller(t *testing.T) {
	for _, mode := range []distlock.Option{{}, distlock.Shared()} {
		synctest.Test(t, func(t *testing.T) {
			store := &withTurns{Backend: memlock.New()}
			l := newLocker(store)
			first := hold(distlock.WithNote(t.Context(), "first"), t, l, product, mode)
			time.Sleep(2 * time.Millisecond)
			second := start(func() error {
				return l.Do(distlock.WithNote(t.Context(), "second"), product, func(context.Context) error {
					time.Sleep(10 * moment)
					return nil
				}, mode)
			})
			entered := time.Now()
			if mode == distlock.Shared() && callerOf(t, l, product).Note != "first" {
				t.Error("the reader who has held longest is not shown")
			}
			wantErr(t, first.Release(), nil)
			if got := callerOf(t, l, product); got.Note != "second" || !got.Since.Equal(entered) || store.claims.Load() != 1 {
				t.Errorf("after %d claims got %+v, want the second caller since %v", store.claims.Load(), got, entered)
			}
			wantErr(t, <-second, nil)
		})
	}
}

func TestOnlyAHoldThatLastsCostsARequestAndOnlyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &withTurns{Backend: memlock.New()}
		l := newLocker(store, distlock.LongHold(distlock.Forever))
		for held, want := range map[time.Duration]int32{900 * time.Millisecond: 0, time.Hour: 1} {
			wantErr(t, l.Do(t.Context(), product, func(context.Context) error { time.Sleep(held); return nil }), nil)
			if got := store.renewals.Swap(0); got != want {
				t.Errorf("a hold of %v cost %d renewals, want %d", held, got, want)
			}
		}
	})
}

func TestASetThatWaitsDescribesTheLocksThatItHas(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		first, last := distlock.Name("a"), distlock.Name("z")
		hold(t.Context(), t, b, last)
		set := start(func() error { return a.Do(distlock.WithNote(t.Context(), "set"), distlock.All(first, last), nothing) })
		if got := callerOf(t, b, first); got.Note != "set" {
			t.Errorf("got %+v", got)
		}
		wantErr(t, <-set, distlock.ErrBusy)
	})
}

func TestValuesAppearOnlyForScopesThatAreShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "ann@example.com"
		store, log, user := memlock.New(), &journal{}, distlock.Scope("user").Key(secret)
		l := newLocker(store, distlock.ShowValues(Stock), log.option())
		both := distlock.All(user, product.Exclusive())
		lock := hold(t.Context(), t, l, both)
		time.Sleep(time.Hour)
		everywhere := func(key distlock.Key) []string {
			return []string{
				l.Show(key),
				fmt.Sprint(callerOf(t, l, key)),
				l.Do(t.Context(), key, nothing, distlock.Wait(0)).Error(),
				l.Do(t.Context(), distlock.All(key, distlock.Name("a")), nothing).Error(),
			}
		}
		shown, hidden := everywhere(product), everywhere(user)
		wantErr(t, l.Break(t.Context(), product), nil)
		for _, text := range append(shown, lock.Release().Error(), l.Show(both), log.String()) {
			if !strings.Contains(text, "stock(42)") {
				t.Errorf("%q does not show the product", text)
			}
		}
		for _, text := range append(hidden, l.Show(both), log.String(), fmt.Sprintf("%#v %v", user, struct{ k distlock.Key }{both})) {
			if strings.Contains(text, secret) {
				t.Errorf("%q gives the user away", text)
			}
		}
		if got := newLocker(store).Show(product); got != product.String() {
			t.Errorf("by default a key is shown as %q", got)
		}
	})
}

func TestValuesDoNotCountInEquality(t *testing.T) {
	named := distlock.Name(product.String())
	if named != product || !reflect.DeepEqual(named, product) || distlock.All(named) != product || !map[distlock.Key]bool{named: true}[product] {
		t.Error("a Key differs from the Key of its name")
	}
}

func TestShownValuesStayTextAndShort(t *testing.T) {
	l := newLocker(memlock.New(), distlock.ShowValues(Stock))
	long := strings.Repeat("é", 4000)
	for _, c := range []struct {
		key  distlock.Key
		want string
	}{
		{Stock.Key(" 042", "A 12"), "stock(42, A 12)"},
		{Stock.Key("1, 2"), `stock("1, 2")`},
		{Stock.Key("a\n\x1b\u202e\xff"), `stock("a\n\x1b\u202e\xff")`},
		{Stock.Key("x" + long), "stock(x" + long[:90] + "…)"},
		{distlock.Name(product.String()), product.String()},
		{distlock.All(distlock.All(product), distlock.Name("job"), product.Shared()), "job,stock(42)"},
		{Stock.Key(nil), "(invalid key)"},
	} {
		runtime.GC() // only the Key keeps its values
		if got := l.Show(c.key); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func FuzzEachOfASetIsShownAsItIsAlone(f *testing.F) {
	f.Add("42", "a\x00b", strings.Repeat("x", 87))
	l := newLocker(memlock.New(), distlock.ShowValues(Stock))
	f.Fuzz(func(t *testing.T, a, b, c string) {
		one, two := Stock.Key(a), Stock.Key(c, b, a)
		if set := distlock.All(one, two); set.Err() == nil {
			if got := l.Show(set); got != l.Show(one)+","+l.Show(two) && got != l.Show(two)+","+l.Show(one) {
				t.Errorf("%s and %s are shown as %s", l.Show(one), l.Show(two), got)
			}
		}
	})
}

func TestALongHoldIsLoggedOnceAndALeaderNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &journal{}
		l := newLocker(memlock.New(), distlock.LongHold(10*time.Second), log.option())
		sleep := func(d time.Duration) func(context.Context) error {
			return func(context.Context) error { time.Sleep(d); return nil }
		}
		wantErr(t, l.Lead(t.Context(), product, sleep(time.Hour)), nil)
		wantErr(t, l.Do(t.Context(), product, sleep(9*time.Second)), nil)
		if got := log.String(); got != "" {
			t.Fatalf("got %q", got)
		}
		ctx := distlock.WithNote(t.Context(), "two\nlines\x1b"+strings.Repeat("x", 1<<20))
		site, err := here(), l.Do(ctx, distlock.All(product, other), sleep(time.Hour), distlock.CalledFrom(0))
		wantErr(t, err, nil)
		got := log.String()
		if strings.Count(got, "\n") != 1 || len(got) > 1000 || !strings.Contains(got, "held=10s site="+site) || !strings.Contains(got, "lines") {
			t.Errorf("got %.2000q", got)
		}
	})
}

func TestALockerRefusesOptionsForOperatorsThatMakeNoSense(t *testing.T) {
	wantPanic(t, "at least 1s", func() { newLocker(memlock.New(), distlock.LongHold(60)) })
	wantPanic(t, "ShowValues", func() { newLocker(memlock.New(), distlock.ShowValues("stock, user")) })
}

// Package unique copies each string in a value, as may anything that interns or clones.
func TestAKeyThatIsCopiedDeeplyIsStillItsLock(t *testing.T) {
	l := newLocker(memlock.New(), distlock.ShowValues(Stock))
	for id := range 1000 {
		key := Stock.Key(id)
		copied := unique.Make(key).Value()
		set := distlock.All(copied, distlock.Name("job"))
		if got := l.Show(copied); copied != key || got != key.String() && got != l.Show(key) || l.Show(set) != "job,"+got {
			t.Fatalf("a copy of %s is shown as %q, and in a set as %q", l.Show(key), got, l.Show(set))
		}
	}
}
