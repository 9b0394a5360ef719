package backendtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
)

const (
	// patience bounds a wait for what should happen at once. It is well under
	// longLease, so that a lock which only its lease frees fails the test.
	patience = 20 * time.Second
	// allowance is how long after its wait a call may still be talking to the store.
	allowance = time.Second
	// moment is how long to watch for what must not happen.
	moment = 200 * time.Millisecond

	longLease  = 30 * time.Second
	shortLease = 4 * time.Second

	scope distlock.Scope = "test"
)

// world is one subtest's store and the processes that use it. Methods that
// stop the test must be called from its goroutine.
type world struct {
	*testing.T
	driver.Traits
	harness Harness
	store   Store
	seed    uint64

	ctx      context.Context
	cancel   context.CancelFunc
	key      distlock.Key // for subtests that need just one
	operator *process     // looks on, and takes none of the subtest's locks

	background sync.WaitGroup
	processes  []*process
	calls      []*call
}

// process is a Locker with a Backend of its own.
type process struct {
	*distlock.Locker
	world   *world
	backend driver.Backend
	link    Link // nil unless it is faulty
}

func newWorld(t *testing.T, h Harness, seed uint64) *world {
	w := &world{T: t, harness: h, store: h.NewStore(t), seed: seed, key: scope.Key("the one")}
	w.ctx, w.cancel = context.WithCancel(t.Context())
	w.operator = w.open()
	w.Traits = h.traitsOf(w.operator.backend)
	return w
}

// end lets go of everything, and checks that the store is then empty.
func (w *world) end() {
	defer func() {
		for _, p := range w.processes {
			if err := p.backend.Close(); err != nil {
				w.Errorf("Close: %v", err)
			}
		}
		if w.Failed() {
			w.Logf("DISTLOCK_SEED=%d", w.seed)
		}
	}()
	for _, p := range w.processes {
		if p.link != nil {
			p.link.Heal()
		}
	}
	w.cancel()
	w.background.Wait()
	for _, c := range w.calls {
		if c.lock != nil {
			_ = c.lock.Release() // some are lost on purpose
		}
	}
	if !w.Failed() && !w.Skipped() && w.operator != nil {
		w.awaitEmpty()
	}
}

func (w *world) open(opts ...distlock.LockerOption) *process {
	w.Helper()
	return w.openWith(longLease, opts...)
}

func (w *world) openWith(lease time.Duration, opts ...distlock.LockerOption) *process {
	w.Helper()
	backend, err := w.store.Open(lease)
	w.must(err)
	return w.newProcess(backend, opts...)
}

func (w *world) openMany(n int) []*process {
	w.Helper()
	processes := make([]*process, n)
	for i := range processes {
		processes[i] = w.open()
	}
	return processes
}

// openFaulty returns a process that has already used its link once, so that a
// fault meets the lock's own requests and not a handshake.
func (w *world) openFaulty(lease time.Duration) *process {
	w.Helper()
	if w.store.OpenFaulty == nil {
		w.Skip("the Store has no OpenFaulty")
	}
	backend, link, err := w.store.OpenFaulty(lease)
	w.must(err)
	p := w.newProcess(backend)
	p.link = link
	p.visit(scope.Key("warm-up"))
	return p
}

func (w *world) newProcess(backend driver.Backend, opts ...distlock.LockerOption) *process {
	opts = append(opts, distlock.DefaultWait(patience), distlock.Logger(slog.New(slog.DiscardHandler)))
	p := &process{Locker: distlock.New(backend, opts...), world: w, backend: backend}
	w.processes = append(w.processes, p)
	return p
}

// random returns the nth stream of the seed's random numbers.
func (w *world) random(n int) *rand.Rand { return rand.New(rand.NewPCG(w.seed, uint64(n))) }

func (w *world) must(err error) {
	w.Helper()
	w.want(err, nil)
}

// want stops the test unless err matches target.
func (w *world) want(err, target error) {
	w.Helper()
	if !errors.Is(err, target) {
		w.Fatalf("got error %v, want %v", err, target)
	}
}

// poll calls check until it passes or limit is over, and returns its last answer.
func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func (w *world) eventually(check func() error) {
	w.Helper()
	if err := poll(patience, check); err != nil {
		w.Fatalf("after %v: %v", patience, err)
	}
}

// awaitQueue waits until the store shows so many holders and waiters. If it
// cannot show waiters, they are given a moment to arrive.
func (w *world) awaitQueue(key distlock.Key, holders, waiting int) (status distlock.Status) {
	w.Helper()
	w.eventually(func() (err error) {
		status, err = w.queueIs(key, holders, waiting)
		return err
	})
	if w.NoInspection && waiting > 0 {
		w.pause(moment)
	}
	return status
}

func (w *world) queueIs(key distlock.Key, holders, waiting int) (distlock.Status, error) {
	status, err := w.operator.Status(w.ctx, key)
	if err == nil && (len(status.Holders) != holders || status.Waiting != waiting && !w.NoInspection) {
		err = fmt.Errorf("%.100q has %d holders and %d waiting, want %d and %d", key, len(status.Holders), status.Waiting, holders, waiting)
	}
	return status, err
}

// awaitEmpty waits until the store keeps nothing for any lock.
func (w *world) awaitEmpty() {
	w.Helper()
	w.eventually(func() error {
		if !w.NoInspection {
			keys, err := w.operator.List(w.Context(), "")
			if err != nil || len(keys) > 0 {
				return errors.Join(err, leftBehind(keys))
			}
		}
		if w.store.Leftovers == nil {
			return nil
		}
		names, err := w.store.Leftovers()
		return errors.Join(err, leftBehind(names))
	})
}

func leftBehind[T any](things []T) error {
	if len(things) == 0 {
		return nil
	}
	return fmt.Errorf("%d left behind, such as %.200q", len(things), fmt.Sprint(things[0]))
}

// awaitLoss waits for a holder's context to end with ErrLost.
func (w *world) awaitLoss(ctx context.Context) {
	w.Helper()
	select {
	case <-ctx.Done():
		w.want(context.Cause(ctx), distlock.ErrLost)
	case <-time.After(patience):
		w.Fatal("the holder was not told of its loss")
	}
}

// token returns the token of a key that ctx holds, or 0 if the store has none.
func (w *world) token(ctx context.Context, key distlock.Key) int64 {
	w.Helper()
	token, err := w.tokenOf(ctx, key)
	w.must(err)
	return token
}

// tokenOf is token for any goroutine.
func (w *world) tokenOf(ctx context.Context, key distlock.Key) (int64, error) {
	token, err := distlock.Token(ctx, key)
	switch {
	case !w.NoTokens:
		return token, err
	case errors.Is(err, errors.ErrUnsupported):
		return 0, nil
	case err == nil:
		return 0, fmt.Errorf("a store that declares NoTokens gave token %d", token)
	}
	return 0, err
}

// never is a function that must not run.
func (w *world) never(context.Context) error {
	w.Error("a function ran without its lock")
	return nil
}

func nothing(context.Context) error { return nil }
