package distlock

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/distlock/distlock/internal/callsite"
	"github.com/distlock/distlock/internal/keyenc"
	"github.com/distlock/distlock/internal/queue"
)

// Lock is a held Key. Acquire returns one, and Release ends it.
type Lock struct {
	locker     *Locker
	parent     *Lock           // the innermost Lock in the context that this one was taken with
	parts      []part          // sorted by name
	only       [1]part         // backs parts for a single key, which saves an allocation
	ctx        context.Context // what Context wraps; until it is entered, the caller's
	values     *keyenc.Values  // nil unless the Locker shows some
	seen       *observation
	leaseTimer *time.Timer // set by the option Lease

	mu        sync.Mutex
	cancel    context.CancelCauseFunc
	loss      *error // a pointer keeps a Lock within 256 bytes
	pins      *pins  // nil until a nested call re-enters it
	state     lockState
	mayBeLong bool // it leads, or its long hold has been logged

	end  ending
	site callsite.Site
}

// lockState only moves down this list. A loss does not change it.
type lockState uint8

const (
	open      lockState = iota
	releasing           // Release has begun, and waits for nested calls to return
	released            // it is freed, or will be with the last nested Acquire
)

// ending is what ends a Lock.
type ending uint8

const (
	onReturn  ending = iota // the return of Do's function
	onRelease               // a call of Release, by whoever called Acquire
)

// part is one lock of a Lock's set.
type part struct {
	hold  queue.Hold // on a gate if outer is set, and otherwise on the store
	name  string
	outer *Lock // the Lock that it re-enters, if any
	limit int32

	window time.Duration // of its Once, or zero
}

var errLeaseOver = errors.New("the time given to Lease has passed")

func (l *Locker) newLock(ctx context.Context, key Key, s settings, end ending) *Lock {
	k := &Lock{locker: l, parent: innermost(ctx), ctx: ctx, mayBeLong: s.leads, end: end, site: s.site}
	if len(l.shown) > 0 {
		k.values = new(key.values)
	}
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
func (k *Lock) enter(ctx context.Context, s settings, seen *observation) {
	if seen != nil {
		ctx = k.tellObserver(seen)
	}
	if s.holdAtLeast > 0 {
		until := time.Now().Add(s.holdAtLeast)
		for i := range k.parts {
			k.parts[i].stored().hold.Keep(until)
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ctx, k.cancel = ctx, cancel
	if k.loss != nil {
		cancel(*k.loss) // it came when there was no context yet to end
	}
	if s.lease > 0 {
		k.leaseTimer = time.AfterFunc(s.lease, k.endLease)
	}
}

// tellObserver reports that k is acquired. If the Observer panics, the caller never
// gets k and cannot release it, so it is dropped here.
func (k *Lock) tellObserver(seen *observation) context.Context {
	defer func() {
		if panicked := k.seen == nil; panicked {
			k.drop()
		}
	}()
	ctx := seen.acquired(k.isWhollyReentered())
	k.seen = seen
	return ctx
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
	if mustFree := k.close(); mustFree {
		k.free()
	}
	return k.lost()
}

// close ends an open Lock's context, waits for its nested calls to return, and
// reports whether it is to be freed now. A nested Acquire is not waited for, since
// this goroutine may be the one that is to release it. That release then frees k.
func (k *Lock) close() (mustFree bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.state != open {
		return false
	}
	k.state = releasing
	k.cancel(nil)
	for k.pins != nil && k.pins.calls > 0 {
		k.pins.returned.Wait()
	}
	k.state = released
	return k.pins == nil || len(k.pins.locks) == 0
}

func (k *Lock) isOpen() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state == open
}

// free lets go of the parts, when nothing runs under them any more.
func (k *Lock) free() {
	if k.leaseTimer != nil {
		k.leaseTimer.Stop()
	}
	k.checkReentered()
	k.leave(k.locker.table.Now())
	k.unpinOuter()
	if k.seen != nil {
		k.seen.released(k.lost())
	}
}

// leave lets go of the parts, and waits for the store until the allowance after
// since. It starts every release before it awaits any, so that they share a batch.
func (k *Lock) leave(since queue.Moment) {
	if len(k.parts) == 1 {
		k.parts[0].hold.Free(since)
		return
	}
	// The first part goes last, so that whoever waits for it finds the others free.
	for i := len(k.parts) - 1; i >= 0; i-- {
		k.parts[i].hold.Leave(since)
	}
	for i := range k.parts {
		k.parts[i].hold.AwaitRelease(since)
	}
}

// drop lets go of a Lock that was never entered, and does not wait for the store.
func (k *Lock) drop() {
	for i := range k.parts {
		k.parts[i].hold.Drop()
	}
	k.unpinOuter()
}

func (k *Lock) endLease() {
	k.lose(describe(ErrLost, k.show(k.parts[0].name), errLeaseOver))
	for i := range k.parts {
		k.parts[i].hold.Leave(k.locker.table.Now())
	}
	if k.end == onRelease {
		_ = k.Release() // whoever gave Acquire a Lease need never call it
	}
}

// owner is a Lock as a queue.Owner, which keeps these methods out of the API.
type owner Lock

func (o *owner) Lose(lock string, why error) { (*Lock)(o).lose(describe(ErrLost, o.Show(lock), why)) }

func (o *owner) IsNested() bool {
	for outer := o.parent; outer != nil; outer = outer.parent {
		if outer.locker == o.locker && outer.isOpen() {
			return true
		}
	}
	return false
}

// lose ends k's context, and those of the Locks that re-entered it.
func (k *Lock) lose(loss error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loss != nil {
		return
	}
	k.loss = new(loss)
	if k.cancel != nil {
		k.cancel(loss)
	}
	if k.pins != nil {
		// Their contexts may have been cut loose with context.WithoutCancel.
		for inner := range k.pins.locks {
			inner.lose(loss)
		}
	}
}

// lost returns the loss that k has been told of, if any.
func (k *Lock) lost() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loss == nil {
		return nil
	}
	return *k.loss
}

// check returns k's loss, after comparing each lease with the clock. A process that
// wakes from a pause may run this before the timers that would announce the loss.
func (k *Lock) check() error {
	for i := range k.parts {
		k.parts[i].stored().hold.Check()
	}
	return k.lost()
}
