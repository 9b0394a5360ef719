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
}

func (l *Locker) acquire(ctx context.Context, key Key, opts []Option, handle bool) (*Lock, error) {
	s, invalid := resolve(l.defaultWait, opts)
	ctx, watch := l.watch(ctx, key, s)
	if invalid == nil {
		invalid = key.Err()
	}
	if invalid != nil {
		return nil, watch.refused(invalid)
	}
	r := &request{settings: s, clock: l.table, deadline: queue.Never}
	if s.wait <= longest {
		r.deadline = l.table.Now() + s.wait
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, watch.refused(err)
		}
		lock := l.newLock(ctx, key, s.limit, handle)
		err := lock.take(ctx, r)
		if err == nil {
			if err = ctx.Err(); err == nil && lock.check() == nil {
				lock.enter(ctx, s, watch)
				return lock, nil
			}
		}
		lock.giveUp(r, err)
		switch {
		case err != nil:
			return nil, watch.refused(err)
		case r.isOver():
			return nil, watch.refused(refusal(ctx, key.String(), lock.lost()))
		}
		// One of a set was lost while the rest were awaited: start again.
	}
}

func (r *request) now() queue.Moment { return r.clock.Now() }

func (r *request) isOver() bool { return r.deadline <= r.now()-r.overtime }

func (k *Lock) take(ctx context.Context, r *request) error {
	if err := k.reenter(); err != nil {
		return err
	}
	return k.takeParts(ctx, r)
}

func (k *Lock) join(p *part, r *request, try bool) {
	if p.outer == nil {
		k.locker.table.Join(&p.Hold, (*owner)(k), p.name, r.mode(p.limit), try)
		return
	}
	name, mode := p.gate()
	k.locker.gates().Join(&p.Hold, (*owner)(k), name, mode, try)
}

// giveUp undoes take. Only a store that has just answered "busy" is waited for:
// any other caller is owed a prompt return.
func (k *Lock) giveUp(r *request, why error) {
	if errors.Is(why, ErrBusy) {
		k.leave(min(r.deadline, r.now()))
	}
	for i := range k.parts {
		k.parts[i].Drop()
	}
	k.unpin()
}
