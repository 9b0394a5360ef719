package distlock

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/distlock/distlock/internal/queue"
)

// Lock is a held Key. Acquire returns one, and Release ends it.
type Lock struct {
	locker *Locker
	parent *Lock // the innermost Lock in the context that this one was taken with
	parts  []part
	only   [1]part         // saves a single key an allocation
	ctx    context.Context // what Context wraps
	watch  *watch
	timer  *time.Timer // ends a Lease

	mu     sync.Mutex
	cancel context.CancelCauseFunc
	loss   error
	nested *nested
	closed bool // Release has begun

	handle bool // made by Acquire, so no function's return will end it
}

// part is one lock of a Lock's set.
type part struct {
	queue.Hold
	name  string
	outer *Lock // the Lock that it re-enters, if any; Hold is then on a gate
	limit int32

	window time.Duration // of its Once, or zero
}

var errLeaseOver = errors.New("the time given to Lease has passed")

func (l *Locker) newLock(ctx context.Context, key Key, s settings, handle bool) *Lock {
	k := &Lock{locker: l, parent: innermost(ctx), handle: handle}
	if n := key.size(); n == 1 {
		k.only[0].name, k.parts = key.names, k.only[:]
	} else {
		k.parts = make([]part, 0, n)
		for name := range key.locks() {
			k.parts = append(k.parts, part{name: name})
		}
	}
	for i := range k.parts {
		mode := key.modes.at(i)
		k.parts[i].limit, k.parts[i].window = mode.resolve(s.limit), cmp.Or(mode.window, s.once)
	}
	return k
}

// enter makes a Lock that has all its parts ready for use.
func (k *Lock) enter(ctx context.Context, s settings, w *watch) {
	if w != nil {
		defer func() {
			if k.watch == nil { // the Observer panicked
				k.giveUp(nil, nil)
			}
		}()
		ctx = w.acquired(k)
		k.watch = w
	}
	if s.holdAtLeast > 0 {
		until := time.Now().Add(s.holdAtLeast)
		for i := range k.parts {
			k.parts[i].stored().Keep(until)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ctx, k.cancel = ctx, cancel
	if k.loss != nil {
		cancel(k.loss)
	}
	if s.lease > 0 {
		k.timer = time.AfterFunc(s.lease, k.endLease)
	}
}

// Context returns the context for work under the lock. It ends with the context
// given to Acquire, when the lock is about to be lost, or at Release. Its ending
// does not release the lock.
func (k *Lock) Context() context.Context { return (*lockContext)(k) }

// Release frees the lock, once calls that re-entered it have returned. Its error
// is nil or matches ErrLost: a release that merely failed is logged and retried
// in the background. Calling it again does no harm.
//
// A Lock that re-entered this one through Acquire is not waited for. It keeps the
// key held until it is released too.
func (k *Lock) Release() error {
	k.mu.Lock()
	again, nested := k.closed, k.nested
	k.closed = true
	k.mu.Unlock()
	if !again {
		k.cancel(nil)
		if nested == nil || k.awaitNested() {
			k.free()
		}
	}
	return k.lost()
}

// free lets go of the parts, when nothing runs under them any more.
func (k *Lock) free() {
	if k.timer != nil {
		k.timer.Stop()
	}
	k.checkOuter()
	k.leave(k.locker.table.Now())
	k.unpin()
	k.watch.released(k.lost())
}

// leave starts every release before it awaits any, so that they share a batch.
// The first part goes last, so that whoever waits for it finds the others free.
func (k *Lock) leave(since queue.Moment) {
	for i := len(k.parts) - 1; i >= 0; i-- {
		k.parts[i].Leave()
	}
	for i := range k.parts {
		k.parts[i].AwaitRelease(since)
	}
}

func (k *Lock) endLease() {
	(*owner)(k).Lose(k.parts[0].name, errLeaseOver)
	for i := range k.parts {
		k.parts[i].Leave()
	}
	if k.handle {
		_ = k.Release() // its caller need never call it
	}
}

// owner is a Lock as package queue sees it, which keeps Lose out of the API.
type owner Lock

func (o *owner) Lose(lock string, why error) { (*Lock)(o).lose(describe(ErrLost, lock, why)) }

func (o *owner) IsNested() bool {
	for outer := o.parent; outer != nil; outer = outer.parent {
		if outer.locker == o.locker && outer.isOpen() {
			return true
		}
	}
	return false
}

func (k *Lock) lose(loss error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loss != nil {
		return
	}
	k.loss = loss
	if k.cancel != nil {
		k.cancel(loss)
	}
	if k.nested != nil {
		// Their contexts may have been cut loose with context.WithoutCancel.
		for inner := range k.nested.locks {
			inner.lose(loss)
		}
	}
}

func (k *Lock) lost() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.loss
}

// check is lost, by the clock: a process that wakes from a pause may get here
// before its timers do.
func (k *Lock) check() error {
	for i := range k.parts {
		k.parts[i].stored().Check()
	}
	return k.lost()
}
