package distlock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock/internal/callsite"
	"github.com/distlock/distlock/internal/lockctx"
	"github.com/distlock/distlock/internal/queue"
)

// acquisition is one call's wait for its Lock. All the locks of a set share it.
type acquisition struct {
	locker   *Locker
	settings settings
	end      ending
	member   standIn // set for a caller who may be gathered into a batch
	deadline queue.Moment
	overtime time.Duration // how long a set with Wait(0) still waits; see set.go
}

func (l *Locker) newAcquisition(s settings, end ending) acquisition {
	a := acquisition{locker: l, settings: s, end: end, deadline: queue.Never}
	if s.wait <= longest {
		a.deadline = a.now() + s.wait
	}
	return a
}

func (a *acquisition) now() queue.Moment { return a.locker.table.Now() }

func (a *acquisition) isSingleAttempt() bool { return a.settings.wait == 0 }

func (a *acquisition) isOver() bool { return a.now()-a.overtime >= a.deadline }

// acquire is the way in for Do and Acquire, and so for every adapter. An operator is shown
// site as the call's line of code, unless opts name another.
func (l *Locker) acquire(ctx context.Context, key Key, opts []Option, end ending, site callsite.Site) (*Lock, error) {
	s, invalid := resolve(l.defaultWait, opts)
	s.site = cmp.Or(s.site, site)
	ctx, seen := l.observe(ctx, key, s)
	if invalid == nil {
		invalid = key.Err()
	}
	if invalid == nil {
		invalid = checkOnce(key, s, end)
	}
	if invalid != nil {
		return nil, seen.refused(invalid)
	}
	a := l.newAcquisition(s, end)
	lock, err := a.obtain(ctx, key)
	if err != nil {
		return nil, seen.refused(err)
	}
	lockctx.NoteWork(ctx)
	lock.enter(ctx, s, seen)
	return lock, nil
}

// obtain returns a Lock that has all its parts, and has yet to be entered.
func (a *acquisition) obtain(ctx context.Context, key Key) (*Lock, error) {
	if err := a.settings.checkStore(a.locker.backend); err != nil {
		return nil, err
	}
	for {
		lock := a.locker.newLock(ctx, key, a.settings, a.end)
		if err := a.take(ctx, lock); err != nil {
			a.giveUp(lock, err)
			return nil, err
		}
		loss := lock.check()
		if loss == nil {
			return lock, nil
		}
		// A lock was lost before the call could enter, as when one of a set is
		// broken while the rest are awaited. Nothing has run, so it can start again.
		lock.drop()
		if a.isOver() {
			return nil, refusal(ctx, a.locker.Show(key), loss)
		}
	}
}

// take gets all of k's parts, unless ctx has ended. After an error k may still
// hold some, and the caller must call giveUp.
func (a *acquisition) take(ctx context.Context, k *Lock) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := k.reenter(); err != nil {
		return err
	}
	if err := a.takeInOrder(ctx, k); err != nil {
		return err
	}
	return ctx.Err()
}

// await waits for one of k's parts.
func (a *acquisition) await(ctx context.Context, k *Lock, p *part) error {
	table, want := a.request(k, p, a.isSingleAttempt() && a.overtime == 0)
	if err := table.Take(ctx, &p.hold, want, a.deadline, a.overtime); err != nil {
		return refusal(ctx, k.show(p.name), err)
	}
	return nil
}

// join asks for one of k's parts, and does not wait.
func (a *acquisition) join(k *Lock, p *part, try bool) {
	table, want := a.request(k, p, try)
	table.Join(&p.hold, want)
}

// request says where one of k's parts is to be had: from the store, or from its gate
// if it re-enters.
func (a *acquisition) request(k *Lock, p *part, try bool) (*queue.Table, queue.Want) {
	if p.outer == nil {
		mode := a.settings.mode(p.limit)
		mode.Once = p.remembers()
		return a.locker.table, queue.Want{Owner: a.owner(k), Lock: p.name, Mode: mode, Try: try}
	}
	name, mode := p.gate()
	return k.locker.gates(), queue.Want{Owner: (*owner)(k), Lock: name, Mode: mode, Try: try}
}

// owner returns what package queue is to know k's caller as.
func (a *acquisition) owner(k *Lock) queue.Owner {
	if a.member != nil {
		return a.member.standFor((*owner)(k))
	}
	return (*owner)(k)
}

// giveUp undoes take. A store that has said "busy" or "duplicate" is alive, so the
// call waits for its releases and leaves nothing in the way of the next. After any
// other error that wait could be long, and the releases finish in the background.
func (a *acquisition) giveUp(k *Lock, why error) {
	if errors.Is(why, ErrBusy) || errors.Is(why, ErrDuplicate) {
		k.leave(min(a.deadline, a.now()))
	}
	k.drop()
}
