package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

const stock distlock.Scope = "stock"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// instance is what one process has: a connection and a Locker of its own.
func instance(t *testing.T, url string) *distlock.Locker {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	backend := must(backends.Open(t.Context(), url, backends.Logger(quiet)))
	locks := distlock.New(backend, distlock.DefaultWait(time.Minute), distlock.Logger(quiet))
	t.Cleanup(func() { _ = errors.Join(locks.Shutdown(context.Background()), backend.Close()) })
	return locks
}

// forEachAdapter runs test with two instances that share a real Redis.
func forEachAdapter(t *testing.T, test func(t *testing.T, guard adapter, one, other *distlock.Locker)) {
	t.Helper()
	url := testserver.NewRedis(t).URL()
	for name, guard := range adapters() {
		t.Run(name, func(t *testing.T) {
			url := testserver.WithParams(url, "namespace="+strings.ReplaceAll(name, " ", "-"))
			test(t, guard, instance(t, url), instance(t, url))
		})
	}
}

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func nothing(context.Context) error { return nil }

func mustNotRun(t *testing.T) work {
	t.Helper()
	return func(context.Context) error { t.Error("the handler ran"); return nil }
}

// room is work that stays until it is let out.
type room struct {
	entered chan context.Context
	exit    chan struct{}
	calls   errgroup.Group
}

func newRoom() *room { return &room{entered: make(chan context.Context, 8), exit: make(chan struct{})} }

func (r *room) work(ctx context.Context) error {
	r.entered <- ctx
	<-r.exit
	return nil
}

// enter starts a call, and returns the handler's context once that runs.
func (r *room) enter(ctx context.Context, t *testing.T, call caller, ids ...string) context.Context {
	t.Helper()
	r.calls.Go(func() error { return call(ctx, ids...) })
	select {
	case held := <-r.entered:
		return held
	case <-time.After(time.Minute):
		close(r.exit)
		t.Fatalf("the handler did not run: %v", r.calls.Wait())
		return nil
	}
}

func (r *room) empty() error {
	close(r.exit)
	return r.calls.Wait()
}

func awaitWaiters(t *testing.T, locks *distlock.Locker, id string, n int) {
	t.Helper()
	eventually.True(t, fmt.Sprint(n, " waiters"), func() bool { return must(locks.Status(t.Context(), stock.Key(id))).Waiting == n })
}

func TestEveryWayToNameAProductExcludesEveryOther(t *testing.T) {
	url := testserver.NewRedis(t).URL()
	ways := func(locks *distlock.Locker, do work) map[string]caller {
		mux := http.NewServeMux()
		mux.Handle("/buy/{id}", httplock.Guard(locks, keyfunc.Of(stock, keyfunc.Path("id")), distlock.Wait(0))(asHandler(do)))
		mux.Handle("/buy", httplock.Guard(locks, keyfunc.Of(stock, keyfunc.JSON(func(r struct{ ID uint16 }) uint16 { return r.ID })), distlock.Wait(0))(asHandler(do)))
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		calls := map[string]caller{}
		for _, path := range []string{"/buy/42", "/buy/042", "/buy"} {
			calls[path] = func(ctx context.Context, _ ...string) error { return post(ctx, server, path, []byte(`{"id":42}`)) }
		}
		for name, guard := range adapters() {
			calls[name] = guard(t, locks, do, distlock.Wait(0))
		}
		return calls
	}
	rivals, tried := ways(instance(t, url), mustNotRun(t)), new(atomic.Int32)
	for holder, hold := range ways(instance(t, url), func(context.Context) error {
		for name, rival := range rivals {
			if err := rival(t.Context(), "+42"); !errors.Is(err, distlock.ErrBusy) {
				return errors.Join(fmt.Errorf("%s was not told busy", name), err)
			}
			tried.Add(1)
		}
		return nil
	}) {
		if err := hold(t.Context(), "42"); err != nil {
			t.Errorf("while %s held the lock: %v", holder, err)
		}
	}
	if int(tried.Load()) != len(rivals)*len(rivals) {
		t.Errorf("%d pairs were tried", tried.Load())
	}
}

func TestARefusedCallNeverRuns(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		call := guard(t, one, mustNotRun(t), distlock.Wait(20*time.Millisecond))
		for _, ids := range [][]string{nil, {" "}, {"1", ""}, {strings.Repeat("x", 9000)}, slices.Repeat([]string{"1"}, 1025)} {
			expect(t, call(t.Context(), ids...), distlock.ErrInvalidKey)
		}
		expect(t, other.Do(t.Context(), stock.Key(42), func(context.Context) error {
			expect(t, call(t.Context(), "42"), distlock.ErrBusy)
			return nil
		}), nil)
	})
}

func TestADeadServerIsUnavailableAndIsNotNamed(t *testing.T) {
	server := testserver.NewRedis(t)
	locks := instance(t, server.URL())
	server.Kill()
	var calls sync.WaitGroup
	for name, guard := range adapters() {
		call := guard(t, locks, mustNotRun(t), distlock.Wait(50*time.Millisecond))
		calls.Go(func() {
			err := call(t.Context(), name)
			remote := strings.HasPrefix(name, "HTTP") || name == "unary" || name == "stream"
			if !errors.Is(err, distlock.ErrUnavailable) || remote && strings.Contains(err.Error(), server.Addr()) {
				t.Errorf("%s gave %v", name, err)
			}
		})
	}
	calls.Wait()
}

// slowShop reads its stock, and commits only after a pause.
type slowShop struct{ left, sold atomic.Int32 }

func (s *slowShop) buy(context.Context) error {
	if left := s.left.Load(); left > 0 {
		time.Sleep(time.Millisecond)
		s.left.Store(left - 1)
		s.sold.Add(1)
	}
	return nil
}

func TestTheLockOutlastsASlowCommit(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		var shop slowShop
		shop.left.Store(100)
		instances := []caller{guard(t, one, shop.buy), guard(t, other, shop.buy)}
		var buyers errgroup.Group
		buyers.SetLimit(16)
		for i := range 1000 {
			buyers.Go(func() error { return instances[i%2](t.Context(), "42") })
		}
		if err := buyers.Wait(); err != nil || shop.sold.Load() != 100 {
			t.Errorf("sold %d (%v)", shop.sold.Load(), err)
		}
	})
}

func TestAHandlerThatTimedOutKeepsItsLock(t *testing.T) {
	url := testserver.NewRedis(t).URL()
	one, other, r := instance(t, url), instance(t, url), newRoom()
	// TimeoutHandler gives up when its context ends, so the test picks the moment.
	timed, timeOut := context.WithCancel(t.Context())
	handler := http.TimeoutHandler(guardJSON(one, r.work, nil), time.Minute, "")
	r.enter(t.Context(), t, postJSON(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		handler.ServeHTTP(w, req.WithContext(timed))
	})), "42")
	timeOut()
	expect(t, r.calls.Wait(), distlock.ErrUnavailable) // its 503
	expect(t, other.Do(t.Context(), stock.Key(42), mustNotRun(t), distlock.Wait(50*time.Millisecond)), distlock.ErrBusy)
	close(r.exit)
	expect(t, other.Do(t.Context(), stock.Key(42), nothing, distlock.Wait(10*time.Second)), nil)
}

func TestACallerThatLeavesDoesNotFreeTheLock(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		r := newRoom()
		ctx, leave := context.WithCancel(t.Context())
		held := r.enter(ctx, t, guard(t, one, r.work), "42")
		leave()
		<-held.Done()
		expect(t, other.Do(t.Context(), stock.Key(42), mustNotRun(t), distlock.Wait(50*time.Millisecond)), distlock.ErrBusy)
		_ = r.empty()
		// A lock that was left to expire would take 30 s.
		expect(t, other.Do(t.Context(), stock.Key(42), nothing, distlock.Wait(10*time.Second)), nil)
	})
}

func TestACallerThatLeavesTheQueueIsNotServed(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		lock, call := must(other.Acquire(t.Context(), stock.Key(42))), guard(t, one, mustNotRun(t), distlock.Wait(distlock.Forever))
		defer func() { _ = lock.Release() }()
		ctx, leave := context.WithCancel(t.Context())
		var calls errgroup.Group
		calls.Go(func() error { return call(ctx, "42") })
		awaitWaiters(t, other, "42", 1)
		leave()
		expect(t, calls.Wait(), context.Canceled)
		awaitWaiters(t, other, "42", 0)
	})
}

func TestADeniedPermissionIsNotAnsweredAsAnOutage(t *testing.T) {
	server := testserver.NewRedis(t)
	locks := instance(t, server.URL())
	must(server.Do("ACL", "SETUSER", "default", "-@scripting").Result())
	for name, want := range map[string]string{"HTTP": `"status":500,"code":"refused"`, "unary": "code = Internal", "stream": "code = Internal"} {
		err := adapters()[name](t, locks, mustNotRun(t))(t.Context(), "42")
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "NOPERM") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestReadersAndPermitHoldersRunTogether(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		for _, c := range []struct{ holder, refused distlock.Option }{
			{distlock.Shared(), distlock.MaxHolders(1)},
			{distlock.MaxHolders(2), distlock.MaxHolders(2)},
		} {
			r := newRoom()
			r.enter(t.Context(), t, guard(t, one, r.work, c.holder), "42")
			r.enter(t.Context(), t, guard(t, other, r.work, c.holder), "42")
			expect(t, guard(t, other, mustNotRun(t), c.refused, distlock.Wait(0))(t.Context(), "42"), distlock.ErrBusy)
			expect(t, r.empty(), nil)
		}
	})
}

func TestFairCallersEnterInOrder(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		lock, order := must(one.Acquire(t.Context(), stock.Key(42), distlock.Fair())), make(chan int, 4)
		var calls errgroup.Group
		for i, locks := range []*distlock.Locker{one, other, one, other} {
			call := guard(t, locks, func(context.Context) error { order <- i; return nil }, distlock.Fair())
			calls.Go(func() error { return call(t.Context(), "42") })
			awaitWaiters(t, one, "42", i+1)
		}
		if err := errors.Join(lock.Release(), calls.Wait()); err != nil {
			t.Fatal(err)
		}
		if got := []int{<-order, <-order, <-order, <-order}; !slices.IsSorted(got) {
			t.Errorf("they entered as %v", got)
		}
	})
}

func TestASetIsAllOrNone(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		r, try := newRoom(), guard(t, other, nothing, distlock.Wait(0))
		r.enter(t.Context(), t, guard(t, one, r.work), "1", "2")
		expect(t, try(t.Context(), "1"), distlock.ErrBusy)
		expect(t, try(t.Context(), "3", "2", "4"), distlock.ErrBusy)
		expect(t, try(t.Context(), "3", "4"), nil)
		expect(t, r.empty(), nil)
		expect(t, try(t.Context(), "2", "1"), nil)
	})
}

func TestALeaseEndsInALossAndAMinimumHoldOutlastsTheCall(t *testing.T) {
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		overstay := func(ctx context.Context) error { <-ctx.Done(); return nil }
		expect(t, guard(t, one, overstay, distlock.Lease(10*time.Millisecond))(t.Context(), "1"), distlock.ErrLost)
		expect(t, guard(t, one, nothing, distlock.HoldAtLeast(time.Hour))(t.Context(), "2"), nil)
		expect(t, guard(t, other, mustNotRun(t), distlock.Wait(0))(t.Context(), "2"), distlock.ErrBusy)
	})
}
