package distlock

import (
	"cmp"
	"context"
	"errors"

	"github.com/distlock/distlock/internal/queue"
)

// request is one attempt to take a Lock's parts.
type request struct {
	settings
	clock    *queue.Table
	deadline queue.Deadline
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
	r := request{s, l.table, queue.Never}
	if s.wait <= longest {
		r.deadline = l.table.After(s.wait)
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

func (r request) isOver() bool { return r.deadline <= r.clock.After(0) }

// tryDeadline is the deadline for a single attempt.
func (r request) tryDeadline() queue.Deadline { return min(r.deadline, r.clock.After(0)) }

// take gets all of k's parts.
//
// Nobody waits for a lock while holding a later one, which rules out deadlock.
// Trying is not waiting, though, so a run of locks is first tried all at once,
// and an uncontended set costs one round trip. Each miss halves the run, which
// keeps the wasted tries of a contended set linear in its size.
func (k *Lock) take(ctx context.Context, r request) error {
	if err := k.reenter(); err != nil {
		return err
	}
	for rest, width := k.parts, len(k.parts); len(rest) > 0; {
		if run := rest[:min(width, len(rest))]; len(run) > 1 {
			taken, err := k.try(ctx, run, r)
			if rest = rest[taken:]; err == nil {
				continue
			}
			if ctx.Err() != nil || r.isOver() {
				return cmp.Or(ctx.Err(), err)
			}
			for i := range run[taken:] {
				rest[i].Drop()
			}
			width /= 2
		}
		k.join(&rest[0], r, r.wait == 0)
		if err := rest[0].Await(ctx, r.deadline); err != nil {
			return refusal(ctx, rest[0].name, err)
		}
		rest = rest[1:]
	}
	return nil
}

// try makes one attempt at each part of run. It returns how many it got before
// the first that it did not, and why not that one.
func (k *Lock) try(ctx context.Context, run []part, r request) (taken int, err error) {
	deadline := r.tryDeadline()
	for i := range run {
		if k.join(&run[i], r, true); run[i].Refused() {
			run = run[:i+1]
			break
		}
	}
	for i := range run {
		switch why := run[i].Await(ctx, deadline); {
		case err != nil:
		case why != nil:
			err = refusal(ctx, run[i].name, why)
		default:
			taken++
		}
	}
	return taken, err
}

func (k *Lock) join(p *part, r request, try bool) {
	if p.outer == nil {
		k.locker.table.Join(&p.Hold, (*owner)(k), p.name, r.mode(p.limit), try)
		return
	}
	name, mode := p.gate()
	k.locker.gates().Join(&p.Hold, (*owner)(k), name, mode, try)
}

// giveUp undoes take. Only a store that has just answered "busy" is waited for:
// any other caller is owed a prompt return.
func (k *Lock) giveUp(r request, why error) {
	if errors.Is(why, ErrBusy) {
		k.leave(r.tryDeadline())
	}
	for i := range k.parts {
		k.parts[i].Drop()
	}
	k.unpin()
}
