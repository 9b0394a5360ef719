package distlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/distlock/distlock/internal/lockctx"
)

// lockContext is a Lock as its holder's context, from which nested calls find it.
type lockContext Lock

type lockKey = lockctx.Key

func (c *lockContext) Deadline() (time.Time, bool) { return c.ctx.Deadline() }
func (c *lockContext) Done() <-chan struct{}       { return c.ctx.Done() }
func (c *lockContext) Err() error                  { return c.ctx.Err() }

func (c *lockContext) Value(key any) any {
	if key == (lockKey{}) {
		return c
	}
	return c.ctx.Value(key)
}

// String keeps fmt from reading a Lock's fields while they change.
func (c *lockContext) String() string { return fmt.Sprint(c.ctx) + ".WithLock" }

func innermost(ctx context.Context) *Lock {
	lock, _ := ctx.Value(lockKey{}).(*lockContext)
	return (*Lock)(lock)
}

// hasOpenLock reports whether ctx has a Lock that is yet to be released. Unlike Check
// it reads no lease, so its cost does not grow with the size of a set.
func hasOpenLock(ctx context.Context) bool {
	for lock := innermost(ctx); lock != nil; lock = lock.parent {
		if lock.isOpen() {
			return true
		}
	}
	return false
}

// Token returns the fencing token of a lock that ctx holds. For a set, ask with
// the key of each lock in it.
//
// Tokens are positive and rise strictly from one exclusive holder to the next. A
// store that remembers the highest it has seen, and refuses a write with a lower
// one, is safe from a holder that was paused past its lease.
//
// The error matches ErrNotHeld if ctx does not hold key, and ErrLost too if it
// has lost it. It matches errors.ErrUnsupported on a backend without tokens.
func Token(ctx context.Context, key Key) (int64, error) {
	name, err := key.single()
	if err != nil {
		return 0, err
	}
	for lock := innermost(ctx); lock != nil; lock = lock.parent {
		p := lock.part(name)
		if p == nil || !lock.isOpen() {
			continue
		}
		hold := &p.stored().hold
		hold.Check()
		if loss := lock.lost(); loss != nil {
			return 0, fmt.Errorf("%w: %w", ErrNotHeld, loss)
		}
		if hold.Token() == 0 {
			return 0, errNoTokens(lock.show(name))
		}
		return hold.Token(), nil
	}
	return 0, describe(ErrNotHeld, name, errors.New("the context is not from a call that holds it"))
}

// Check returns nil if ctx holds at least one lock and has lost none, and
// otherwise an error that matches ErrLost or ErrNotHeld. It reads the clock and
// makes no round trip. Unlike ctx.Err it ignores the caller's cancellation, and is
// already right in the instant after a paused process wakes.
func Check(ctx context.Context) error {
	err := ErrNotHeld
	for lock := innermost(ctx); lock != nil; lock = lock.parent {
		if !lock.isOpen() {
			continue
		}
		if loss := lock.check(); loss != nil {
			return loss
		}
		err = nil
	}
	return err
}

// Detach returns a context with ctx's values, but without its locks, deadline or
// cancellation. Use it for work that a holder starts and does not wait for: a
// guarded call there then queues like any other caller's.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), lockKey{}, nil)
}
