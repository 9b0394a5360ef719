package distlock

import (
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock/internal/queue"
)

// request is one attempt to take a Lock's parts.
type request struct {
	settings
	clock    *queue.Table
	deadline queue.Moment
	overtime time.Duration // how long a set with Wait(0) still waits; see set.go
	handle   bool          // see Lock
	member   standIn       // set for a caller who may be gathered into a batch
}

func (l *Locker) acquire(ctx context.Context, key Key, opts []Option, handle bool) (*Lock, error) {
	s, invalid := resolve(l.defaultWait, opts)
	ctx, watch := l.watch(ctx, key, s)
	if invalid == nil {
		invalid = key.Err()
	}
	if invalid == nil {
		invalid = checkOnce(key, s, handle)
	}
	if invalid != nil {
		return nil, watch.refused(invalid)
	}
	lock, err := l.obtain(ctx, key, &request{settings: s, handle: handle})
	if err != nil {
		return nil, watch.refused(err)
	}
	lock.enter(ctx, s, watch)
	return lock, nil
}

// obtain returns a Lock that has all its parts, and has yet to be entered.
func (l *Locker) obtain(ctx context.Context, key Key, r *request) (*Lock, error) {
	if err := r.checkStore(l.backend); err != nil {
		return nil, err
	}
	r.clock, r.deadline = l.table, queue.Never
	if r.wait <= longest {
		r.deadline = l.table.Now() + r.wait
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		lock := l.newLock(ctx, key, r.settings, r.handle)
		err := lock.take(ctx, r)
		if err == nil {
			if err = ctx.Err(); err == nil && lock.check() == nil {
				return lock, nil
			}
		}
		lock.giveUp(r, err)
		switch {
		case err != nil:
			return nil, err
		case r.isOver():
			return nil, refusal(ctx, key.String(), lock.lost())
		}
		// One of a set was lost while the rest were awaited: start again.
	}
}

func (r *request) now() queue.Moment { return r.clock.Now() }

func (r *request) isOver() bool { return r.deadline <= r.now()-r.overtime }

// owner returns what package queue is to know k's caller as.
func (r *request) owner(k *Lock) queue.Owner {
	if r.member != nil {
		return r.member.standFor((*owner)(k))
	}
	return (*owner)(k)
}

func (k *Lock) take(ctx context.Context, r *request) error {
	if err := k.reenter(); err != nil {
		return err
	}
	return k.takeParts(ctx, r)
}

func (k *Lock) join(p *part, r *request, try bool) {
	if p.outer == nil {
		mode := r.mode(p.limit)
		mode.Once = p.remembers()
		k.locker.table.Join(&p.Hold, r.owner(k), p.name, mode, try)
		return
	}
	name, mode := p.gate()
	k.locker.gates().Join(&p.Hold, (*owner)(k), name, mode, try)
}

// giveUp undoes take. Only a store that has just answered "busy" or "duplicate" is
// waited for: any other caller is owed a prompt return.
func (k *Lock) giveUp(r *request, why error) {
	if errors.Is(why, ErrBusy) || errors.Is(why, ErrDuplicate) {
		k.leave(min(r.deadline, r.now()))
	}
	for i := range k.parts {
		k.parts[i].Drop()
	}
	k.unpin()
}
