package etcdlock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/internal/engine"
)

// step is an operation that needs a request.
type step struct {
	*engine.Op
	result *engine.Result
	ticket *ticket // nil for a release that only carries a record
	write  int     // which of the request's ops changes the ticket
}

// Apply implements engine.Conn.
func (m *member) Apply(ctx context.Context, ops []*engine.Op, results []engine.Result) (err error) {
	steps := make([]step, 0, len(ops))
	for i, op := range ops {
		t := m.own.tickets[op.Lock][op.ID]
		if t == nil && op.Verb.Claims() {
			t = m.addTicket(op)
		}
		if t == nil && op.Remember == 0 {
			results[i].Outcome = engine.Absent
		} else {
			steps = append(steps, step{Op: op, result: &results[i], ticket: t})
		}
	}
	for len(steps) > 0 {
		n := fitting(steps, func(st step) string { return m.prefix + st.Lock })
		err = cmp.Or(m.run(ctx, steps[:n]), err)
		steps = steps[n:]
	}
	return err
}

func (m *member) run(ctx context.Context, steps []step) error {
	err := (&request{member: m}).exchange(ctx, steps)
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound): // a timer was revoked, and the next link has none
		m.link.End(err)
	case errors.Is(rpctypes.Error(err), rpctypes.ErrNoSpace): // holders can still renew and release
		needsRoom := func(st step) bool { return st.Verb != engine.Renew && st.Verb != engine.Release || st.Remember > 0 }
		_ = (&request{member: m, isFull: true}).exchange(ctx, slices.DeleteFunc(slices.Clone(steps), needsRoom))
	}
	return err
}

// request is one Txn: the steps' writes, and then one read of each queue and record.
type request struct {
	*member
	isFull  bool // etcd refuses any Txn that has a put
	ops     []clientv3.Op
	reads   map[string]int // by prefix, which op it is
	replies []*pb.ResponseOp
	entries map[string][]entry
}

func (r *request) exchange(ctx context.Context, steps []step) error {
	for i := range steps {
		if err := r.addWrites(ctx, &steps[i], int64(i)); err != nil {
			return err
		}
	}
	writes := len(r.ops) > 0
	r.reads, r.entries = map[string]int{}, map[string][]entry{}
	for _, st := range steps {
		if st.Verb.Claims() || st.Verb == engine.Renew {
			r.addRead(r.queue(st.Lock))
		}
		if st.Verb.Claims() && st.Once {
			r.addRead(r.records(st.Lock))
		}
	}
	var err error
	if r.replies, err = r.commit(ctx, r.ops, writes); err != nil {
		return err
	}
	for prefix, i := range r.reads {
		if r.entries[prefix], err = r.current(ctx, r.replies[i]); err != nil {
			return err
		}
	}
	for i := range steps {
		if err := r.answer(ctx, &steps[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) addRead(prefix string) {
	if _, has := r.reads[prefix]; !has {
		r.reads[prefix] = len(r.ops)
		r.ops = append(r.ops, getAll(prefix))
	}
}

func (r *request) addWrites(ctx context.Context, st *step, place int64) error {
	if st.Remember > 0 { // each success has a key of its own, so the longest window counts
		record, err := r.putFor(ctx, r.records(st.Lock)+r.own.id+idSuffix(st.ID), note{}, st.Remember)
		if err != nil {
			return err
		}
		r.ops = append(r.ops, record)
	}
	t := st.ticket
	if t == nil {
		return nil
	}
	st.write = len(r.ops)
	value := t.note
	value.Followers, value.Caller = st.Followers, cmp.Or(st.Caller(), t.Caller)
	if st.Verb.Claims() {
		value.Since = time.Now().UnixMilli()
	}
	if t.created == 0 {
		value.Place = place
	}
	switch {
	case st.Verb == engine.Release:
		r.ops = append(r.ops, remove(t.key))
	case st.Verb == engine.Keep:
		keep, err := r.keep(ctx, &t.entry, st.TTL)
		r.ops = append(r.ops, keep)
		return err
	case st.Verb == engine.FirstClaim || st.Verb == engine.Try:
		r.ops = append(r.ops, clientv3.OpPut(t.key, value.String()))
	case value != t.note && !r.isFull: // it must neither move nor bring back a ticket
		r.ops = append(r.ops, when(createdAt(t.key, t.created), clientv3.OpPut(t.key, value.String())))
	}
	return nil
}

// commit runs ops if the owner key is as the session left it. See session.
func (r *request) commit(ctx context.Context, ops []clientv3.Op, writes bool) ([]*pb.ResponseOp, error) {
	touches := writes && !r.isFull
	last := clientv3.OpGet(r.owner(r.own.id))
	if touches {
		last = r.touch(r.own)
	}
	for {
		unchanged := []clientv3.Cmp{changedAt(r.owner(r.own.id), r.own.revision.Load())}
		replies, revision, err := r.do(ctx, unchanged, append(ops, last)...)
		if replies != nil && touches {
			r.own.revision.Store(revision)
		}
		if replies != nil || err != nil {
			return replies, err
		}
		stored, err := r.checkSession(ctx)
		if err != nil {
			return nil, err
		}
		r.own.revision.Store(stored.revision)
	}
}

func (r *request) answer(ctx context.Context, st *step) error {
	if st.Verb == engine.Release || st.Verb == engine.Keep {
		r.own.removeTicket(st.Op)
		st.result.Outcome = engine.Absent
		if reply := r.replies[st.write]; st.ticket != nil && (reply.GetResponseDeleteRange().GetDeleted() > 0 || reply.GetResponseTxn().GetSucceeded()) {
			st.result.Outcome = engine.Done
		}
		return nil
	}
	t, queue := st.ticket, r.entries[r.queue(st.Lock)]
	i := slices.IndexFunc(queue, func(e entry) bool { return e.key == t.key })
	if i < 0 && st.Verb == engine.Renew {
		st.result.Outcome = engine.Absent
		return nil
	}
	if i < 0 { // deleted by hand: with no obstacle it is claimed again, and goes to the back
		t.created, st.result.Outcome = 0, engine.Waiting
		return nil
	}
	isNew := t.created == 0
	t.created, t.note = queue[i].created, queue[i].note
	outcome := engine.Granted
	switch {
	case queue[i].broken:
		outcome = engine.Broken
	case st.Verb == engine.Renew:
		outcome = engine.Done
	case st.Once && len(r.entries[r.records(st.Lock)]) > 0:
		outcome = engine.Recorded
	case i >= admitted(queue):
		outcome = engine.Waiting
		if isNew {
			outcome = engine.Queued
		}
		st.result.Obstacle = obstacle(queue[:i], st.Limit)
	case st.MinHold() > 0: // for its burial. Any sooner, and a dead waiter would be kept too.
		t.deadline = deadlineIn(st.MinHold())
		if _, err := r.commit(ctx, []clientv3.Op{when(createdAt(t.key, t.created), clientv3.OpPut(t.key, t.String()))}, true); err != nil {
			return err
		}
	}
	st.result.Outcome, st.result.Token, st.result.SpareTokens = outcome, t.token(), tokensPerGrant-1
	return nil
}

func obstacle(ahead []entry, limit int32) engine.Obstacle {
	o := engine.Obstacle{Tickets: max(len(ahead)-int(limit)+1, 1)}
	for _, t := range ahead {
		// The timer of a kept ticket would remove it a second or more too late.
		if until := time.Now().Add(t.rest()); t.timer != 0 && (o.Expiry.IsZero() || until.Before(o.Expiry)) {
			o.Expiry = until
		}
	}
	return o
}
