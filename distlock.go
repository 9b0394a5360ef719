// Package distlock runs a function, an HTTP handler or a gRPC method alone
// across every instance of a service, on Redis, PostgreSQL, etcd or ZooKeeper.
//
// Name the resource with a [Key], say how long to [Wait], and hand over the work:
//
//	const Stock distlock.Scope = "stock"
//
//	err := locks.Do(ctx, Stock.Key(productID), func(ctx context.Context) error {
//		return sell(ctx, productID)
//	})
//
// The lock is renewed while the function runs and released when it returns or
// panics. If the lock is about to be lost, the function's context ends first,
// with cause [ErrLost]. No timer can stop a paused process, so a write that must
// never be doubled should also carry the fencing [Token].
//
// [ErrBusy], [ErrUnavailable] and [ErrInvalidKey] always mean that the function
// did not run, so the call is safe to repeat.
//
// [Wrap] guards a function by its argument, [WrapBatch] serves all who wait for a hot
// key with one run, [Once] refuses a duplicate, and [Locker.Lead] keeps one instance
// active. The command distlock-gen guards a method that has a //distlock:guard comment.
//
// Package backends opens a store from a URL. Packages httplock and grpclock guard
// handlers, package keyfunc picks the key out of a request, and package fence keeps a
// stale holder from committing to an SQL database.
package distlock

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/callsite"
	"github.com/distlock/distlock/internal/keyenc"
	"github.com/distlock/distlock/internal/queue"
)

// Backend is a store of locks. Package backends opens one from a URL.
type Backend = driver.Backend

// Locker takes locks in one Backend. It is safe for concurrent use, and a process
// should have one: its callers then queue in memory and not on the server.
type Locker struct {
	backend     Backend
	defaultWait time.Duration
	maxWaiters  int
	logger      *slog.Logger
	observer    Observer
	shown       []Scope
	longHold    time.Duration

	table *queue.Table
	// gates are the in-memory locks by which nested calls exclude each other.
	gates      func() *queue.Table
	lastGateID atomic.Uint64

	serving     context.Context // ends at Shutdown, which leaders watch for
	stopServing context.CancelFunc
}

// LockerOption configures a Locker.
type LockerOption func(*Locker)

// DefaultWait sets the wait of calls that give none. It is 3 s otherwise.
func DefaultWait(d time.Duration) LockerOption { return func(l *Locker) { l.defaultWait = d } }

// MaxWaiters limits how many of the Locker's callers wait for one key. Past it a
// call fails at once with ErrBusy. The default is 65,536.
func MaxWaiters(n int) LockerOption { return func(l *Locker) { l.maxWaiters = n } }

// Logger sets where losses, long holds, and failed renewals and releases are logged.
// The default is slog.Default().
func Logger(logger *slog.Logger) LockerOption { return func(l *Locker) { l.logger = logger } }

// Observe reports every call to o.
func Observe(o Observer) LockerOption { return func(l *Locker) { l.observer = o } }

// New returns a Locker on b, which stays the caller's to close. It panics if b is
// nil or an option makes no sense.
func New(b Backend, opts ...LockerOption) *Locker {
	if b == nil {
		panic("distlock: New needs a Backend")
	}
	l := configure(opts)
	if err := l.checkOptions(); err != nil {
		panic(err)
	}
	l.backend = b
	l.logger = cmp.Or(l.logger, slog.Default())
	l.table = queue.New(b, l.logger, l.maxWaiters)
	l.table.Review(l.longHold)
	l.gates = sync.OnceValue(func() *queue.Table { return l.table.Beside(memlock.New(), math.MaxInt) })
	l.serving, l.stopServing = context.WithCancel(context.Background())
	return l
}

// CheckLockerOptions returns the ErrInvalidOption with which New would panic. It is
// for options that come from a configuration.
func CheckLockerOptions(opts ...LockerOption) error { return configure(opts).checkOptions() }

// configure returns a Locker that has only its settings.
func configure(opts []LockerOption) *Locker {
	l := &Locker{defaultWait: 3 * time.Second, maxWaiters: 1 << 16, longHold: time.Minute}
	for _, opt := range opts {
		opt(l)
	}
	return l
}

func (l *Locker) checkOptions() error {
	for _, scope := range l.shown {
		if err := keyenc.CheckScope(string(scope)); err != nil {
			return invalidOption("ShowValues: %v", err)
		}
	}
	switch {
	case l.maxWaiters < 1:
		return invalidOption("MaxWaiters(%d) must be at least 1; Wait(0) is how not to wait", l.maxWaiters)
	case l.longHold < time.Second:
		return invalidOption("LongHold(%v) must be at least 1s; LongHold(Forever) is how to log none", l.longHold)
	}
	return checkWait("DefaultWait", l.defaultWait)
}

// Logger returns the Locker's logger, for adapters to share.
func (l *Locker) Logger() *slog.Logger { return l.logger }

// Do runs fn while holding key, and releases it when fn returns or panics.
//
// If the lock cannot be had, fn does not run, and the error matches ErrBusy,
// ErrUnavailable, ErrInvalidKey or ErrDuplicate, or is ctx's own. Otherwise the
// error is fn's, and also matches ErrLost if the lock may not have covered all of
// fn. Under Once, a success that the store may not remember is ErrNotRecorded.
//
// fn's context ends with ctx, or when the lock is about to be lost. The lock is
// kept until fn returns even if ctx ends. A call made with fn's context re-enters
// the locks that it holds, even from another goroutine and through
// context.WithoutCancel; see Detach.
func (l *Locker) Do(ctx context.Context, key Key, fn func(context.Context) error, opts ...Option) error {
	return l.do(ctx, key, fn, opts, callsite.Of(fn))
}

func (l *Locker) do(ctx context.Context, key Key, fn func(context.Context) error, opts []Option, site callsite.Site) (err error) {
	lock, err := l.acquire(ctx, key, opts, onReturn, site)
	if err != nil {
		return err
	}
	if lock.remembers() {
		return lock.runOnce(fn)
	}
	defer func() { err = result(err, lock.Release()) }()
	return fn(lock.Context())
}

// Acquire takes key, for work that does not fit in one function. It fails as Do
// does. The lock is renewed until Release is called, even if ctx ends.
func (l *Locker) Acquire(ctx context.Context, key Key, opts ...Option) (*Lock, error) {
	return l.acquire(ctx, key, opts, onRelease, CalledFrom(1).site())
}

// Shutdown makes new and waiting calls fail with ErrUnavailable and ErrShutdown,
// and waits until every holder has released its lock. Calls made with a holder's
// context go on as usual, so that it can finish its work. The context of a
// function that Lead runs is ended.
//
// If ctx ends first, the holders keep their locks and Shutdown returns ctx's error.
// It does not close the Backend.
func (l *Locker) Shutdown(ctx context.Context) error {
	l.stopServing()
	if err := l.table.Shutdown(ctx); err != nil {
		return fmt.Errorf("distlock: locks were still held at shutdown: %w", err)
	}
	return nil
}
