package redislock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/engine"
)

// exchange is one request for a batch, and its replies. Its grants count only
// if the witness is in order after them, and the replicas acknowledge them.
type exchange struct {
	master *master
	conn   *conn
	view   *view
	ctx    context.Context // only its deadline can interrupt I/O
	sent   time.Time

	calls []*redis.Cmd // one for the batch, or on a sharded server one for each operation
	// compares says that the script reads the witness, which is cheaper than a second
	// command. On a sharded server it cannot, since the witness has another slot.
	compares  bool
	roundTrip time.Duration
	forgot    error // why the server may have granted what another holds
	unacked   error // why replicas may not have what was written
}

// attempt answers ops, and gives the connection back to the master. If that fails, it
// returns those that are left, which may have run.
func (x *exchange) attempt(ops []op) (unanswered []op, err error) {
	m := x.master
	x.sent = time.Now()
	if err := x.view.obstacle(x.sent); err != nil {
		ops = failIf(ops, (*op).isClaim, err)
	}
	err = x.run(ops)
	m.isQuick.Store(err == nil && x.roundTrip < quickLink)
	if err != nil {
		m.discard(x.conn)
		for i := range ops {
			ops[i].inDoubt = true
		}
		return ops, err
	}
	m.putBack(x.conn, x.sent)
	x.deliver(ops)
	return nil, nil
}

// run sends ops. An error means that the connection failed, and that any of them
// may have run.
func (x *exchange) run(ops []op) error {
	if len(ops) == 0 {
		return nil
	}
	calls, sharded := 1, x.master.sharded.Load()
	x.compares = !sharded && x.view.guarded && anyOp(ops, (*op).isClaim)
	if sharded {
		// Keys of one call must share a slot, and while that slot migrates a call
		// with several of them is refused outright.
		calls = len(ops)
	}
	x.calls = make([]*redis.Cmd, calls)
	err := x.request(ops, false)
	if err == nil && slices.ContainsFunc(x.calls, lacksScript) {
		err = x.request(ops, true)
	}
	if err == nil && !sharded && isCrossSlot(x.calls[0].Err()) {
		x.master.sharded.Store(true) // one address, with shards behind it
		return x.run(ops)
	}
	x.roundTrip = time.Since(x.sent)
	return err
}

func lacksScript(call *redis.Cmd) bool {
	return call.Err() != nil && redis.HasErrorPrefix(call.Err(), "NOSCRIPT")
}

// share returns the operations of the ith call.
func (x *exchange) share(ops []op, i int) []op {
	if len(x.calls) == 1 {
		return ops
	}
	return ops[i : i+1]
}

// request makes the calls that have not run yet. withSource also puts the script in
// the server's cache.
func (x *exchange) request(ops []op, withSource bool) error {
	m, v, ctx := x.master, x.view, x.ctx
	cmds := make([]redis.Cmder, 0, len(x.calls)+2)
	for i, made := range x.calls {
		if made != nil && !lacksScript(made) {
			continue
		}
		share := x.share(ops, i)
		if share[0].asking {
			cmds = append(cmds, redis.NewCmd(ctx, "asking"))
		}
		x.calls[i] = redis.NewCmd(ctx, m.backend.layout.script().args(x.callFor(share), withSource)...)
		cmds = append(cmds, x.calls[i])
	}

	var (
		witness *redis.StringCmd
		stats   *redis.InfoCmd
		wait    *redis.IntCmd
	)
	if v.guarded && anyOp(ops, (*op).isClaim) {
		if !x.compares {
			witness = redis.NewStringCmd(ctx, "get", &v.witnessKey)
			cmds = append(cmds, witness)
		}
		if v.witness.isExposed(v.sample.eviction, v.sample.time) && v.sample.countsEvictions {
			stats = redis.NewInfoCmd(ctx, "info", "stats")
			cmds = append(cmds, stats)
		}
	}
	if v.acks > 0 && anyOp(ops, (*op).needsAck) {
		wait = redis.NewIntCmd(ctx, "wait", v.acks, max(v.ackTimeout.Milliseconds(), 1))
		cmds = append(cmds, wait)
	}
	if err := x.conn.send(ctx, cmds...); err != nil {
		return err
	}

	if x.compares && x.calls[0].Err() == nil && !witnessMatched(x.calls[0], len(ops)) {
		witness = redis.NewStringCmd(ctx, "get", &v.witnessKey) // the change may be harmless
		if err := x.conn.send(ctx, witness); err != nil {
			return err
		}
	}
	x.forgot = v.judgeWitness(x.sent, witness, stats)
	x.unacked = v.judgeAcks(wait)
	if x.forgot != nil || wait != nil && x.unacked != nil {
		m.watcher.nudge()
	}
	return nil
}

func (x *exchange) callFor(ops []op) call {
	c := call{ops: ops, deadline: int64(x.view.timeAt(x.sent.Add(x.master.timeout)))}
	if x.compares {
		c.witness = x.view
	}
	if x.declaresSpareKey(&ops[0]) {
		c.spareKey = ops[0].key + "?"
	}
	// A node that is asked to import a slot lets a script touch any key in it.
	mayExpand := x.master.cluster == nil || ops[0].asking || c.spareKey != ""
	c.mode = modeOf(x.view.noExpiry, mayExpand)
	return c
}

// declaresSpareKey reports whether o's call names a second key in its slot, so that it
// may expand a lone holder (see modeNoExpanding).
func (x *exchange) declaresSpareKey(o *op) bool {
	if x.master.cluster == nil || o.asking || !x.master.backend.layout.expands() {
		return false
	}
	if o.expansion == expansionUnknown {
		return o.verb == verbRenew && (o.followers > 0 || o.caller != "" || x.view.noExpiry)
	}
	return o.expansion == expansionNeeded
}

// deliver answers each operation, or sends it on if the Cluster says to.
func (x *exchange) deliver(ops []op) {
	for i, call := range x.calls {
		share := x.share(ops, i)
		reply, err := readReply(call, x.outcomesFor(share))
		if x.master.cluster != nil {
			if resent := x.resend(share[0], reply, err); resent {
				continue
			}
		}
		grant := x.master.backend.layout.grant(reply.serverTime)
		grant.Lease.Start, grant.RoundTrip = x.sent, x.roundTrip
		r := engine.Result{Grant: grant, Err: classify(err)}
		for j := range share {
			if err == nil {
				r.Outcome, r.Err = reply.next()
				r.Unconfirmed = x.unconfirmed(&share[j])
			}
			if errors.Is(r.Err, errLate) {
				x.master.watcher.nudge() // the server's clock may have stepped
			}
			share[j].answer(r)
		}
	}
}

func (x *exchange) outcomesFor(ops []op) int {
	if x.compares {
		return len(ops) + 1
	}
	return len(ops)
}

// unconfirmed returns why what o did does not count, or nil.
func (x *exchange) unconfirmed(o *op) error {
	if x.forgot != nil && o.isClaim() {
		return x.forgot
	}
	return x.unacked
}

// resend reports whether o has been sent again, here or to another master.
func (x *exchange) resend(o op, r reply, err error) bool {
	switch {
	case err == nil && outcome(r.outcomes[0]) == outcomeMustExpand:
		o.expansion = expansionNeeded
	case err == nil:
		return false
	case o.recordKey != "" && isMigrating(err):
		x.master.backend.submitApart(o)
		return true
	case !x.declaresSpareKey(&o) || !isMigrating(err):
		return x.master.cluster.redirect(o, err)
	case o.verb == verbRenew:
		o.expansion = expansionForgone
	default:
		// Redis 6 says ASK for the spare key's sake, though the lock is still here.
		// Following that would make a second lock on the other node.
		return false
	}
	x.master.submit(o)
	return true
}
