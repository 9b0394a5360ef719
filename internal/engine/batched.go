package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/wake"
)

// Batched is an Engine on a Store.
type Batched struct {
	*Engine
	lookout *lookout
}

// NewBatched starts to connect to store. Operations that come while that is busy are
// applied together, within limits.
func NewBatched(store Store, config Config, limits batch.Limits) Batched {
	b := &batcher{lookout: newLookout(store, config), timeout: config.RequestTimeout}
	b.life, b.stop = context.WithCancelCause(context.Background())
	b.ops = batch.New(limits, b.send)
	e := New(b, config)
	b.looking.Go(func() { b.lookout.run(b.life, e) })
	return Batched{e, b.lookout}
}

// AwaitReady is for opening. It returns once locks can be granted, or a long pause has
// begun. If so many attempts to connect fail first, it closes the Engine and says why.
func (b Batched) AwaitReady(ctx context.Context, attempts int) error {
	if err := b.lookout.awaitReady(ctx, attempts); err != nil {
		return errors.Join(err, b.Close())
	}
	return nil
}

// batcher is the Transport to a Store.
type batcher struct {
	lookout *lookout
	timeout time.Duration
	ops     *batch.Batcher[*Op]

	life    context.Context
	stop    context.CancelCauseFunc
	looking sync.WaitGroup
}

func (b *batcher) Send(op *Op) {
	if !b.ops.Add(op) {
		op.Answer(Result{Err: driver.ErrClosed})
	}
}

func (b *batcher) Deaf() bool {
	l := b.lookout.latest.Load().link
	return l == nil || !l.canHear.Load()
}

func (b *batcher) Close() error {
	b.stop(driver.ErrClosed)
	b.looking.Wait()
	b.ops.Close()
	return nil
}

func (b *batcher) send(ops []*Op) {
	ctx, cancel := context.WithTimeout(context.Background(), b.timeout)
	defer cancel()
	noLink := b.lookout.use(ctx, func(ctx context.Context, r *report) error {
		if wanted := b.screen(r, ops); len(wanted) > 0 {
			b.apply(ctx, r, wanted)
		}
		return nil
	})
	if noLink != nil {
		for _, op := range ops {
			op.Answer(Result{Err: noLink})
		}
	}
}

// screen answers the claims that must not or need not be sent, and returns the rest of ops.
func (b *batcher) screen(r *report, ops []*Op) []*Op {
	noGrants := cmp.Or(b.lookout.pause(r), b.lookout.staleness(r))
	wanted := ops[:0]
	for _, op := range ops {
		switch {
		case b.lookout.config.InspectOnly: // a release that only carries a record
			op.Answer(Result{Err: ErrInspectOnly})
		case op.Abandoned():
			op.Answer(Result{Err: context.Canceled})
		case op.Verb.Claims() && noGrants != nil:
			op.Answer(Result{Err: noGrants})
		case op.Verb == Heartbeat && r.link.watches.isAsleep(op.Ticket):
			op.Answer(Result{Err: errAsleep})
		default:
			wanted = append(wanted, op)
		}
	}
	return wanted
}

func (b *batcher) apply(ctx context.Context, r *report, ops []*Op) {
	results, before, sent := make([]Result, len(ops)), r.link.watches.rouse(ops), time.Now()
	var failure Result
	if err := r.link.conn.Apply(ctx, ops, results); err != nil {
		failure = Result{Err: b.lookout.explain(r.link, err), InDoubt: !errors.As(err, new(UnsentError))}
	}
	roundTrip, stale := time.Since(sent), b.lookout.staleness(r)
	for i, op := range ops {
		result := results[i]
		if result.Outcome == 0 {
			op.Answer(failure)
			continue
		}
		// The lease is dated early enough to end within the view's promise.
		result.Lease.Start = sent.Add(min(r.view.Until.Sub(sent)-op.Lease, 0))
		result.RoundTrip = roundTrip
		switch {
		case op.Verb == Renew:
			result.Unconfirmed = cmp.Or(result.Unconfirmed, stale)
		case op.Verb != Try && (result.Outcome == Queued || result.Outcome == Waiting):
			r.link.await(op.Ticket, &result, before[i])
		}
		op.Answer(result)
	}
}

// await sees to it that a ticket which must wait is woken.
func (l *Link) await(t Ticket, result *Result, before count) {
	if result.Outcome == Queued {
		wake.Signal(l.hasQueue)
	}
	if conn, watches := l.conn.(Watcher); watches && !l.watches.sleep(conn, t, before, result.Obstacle) {
		l.Wake(t.ID)
	}
}
