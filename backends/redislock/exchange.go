package redislock

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// ackTimeout bounds WAIT, which blocks its connection.
	ackTimeout = 300 * time.Millisecond
	// timeDigits is the length of a server time in microseconds, and so of a token.
	timeDigits = 16
)

var errBadReply = errors.New("the script's reply is malformed")

// exchange is one request for a batch, and its replies.
type exchange struct {
	calls     []*redis.Cmd // one for the batch, or on a Cluster one for each operation
	sent      time.Time
	roundTrip time.Duration
	unacked   error
	server    *server
}

// run sends ops. An error means that the connection failed, and that any of them
// may have run.
func (c *conn) run(ops []op) (exchange, error) {
	x := exchange{server: c.server, sent: time.Now(), calls: make([]*redis.Cmd, 1)}
	if c.master.cluster != nil {
		// Keys of one call must share a slot, and while that slot migrates a call
		// with several of them is refused outright.
		x.calls = make([]*redis.Cmd, len(ops))
	}
	c.usedAt = x.sent
	err := c.exchange(&x, ops, false)
	for _, call := range x.calls {
		if err == nil && call.Err() != nil && redis.HasErrorPrefix(call.Err(), "NOSCRIPT") {
			err = c.exchange(&x, ops, true)
			break
		}
	}
	x.roundTrip = time.Since(x.sent)
	return x, err
}

// share returns the operations of the ith call.
func (x *exchange) share(ops []op, i int) []op {
	if len(x.calls) == 1 {
		return ops
	}
	return ops[i : i+1]
}

// exchange makes the calls that have not run yet. With load they carry the
// script's source, which also puts it in the server's cache.
func (c *conn) exchange(x *exchange, ops []op, load bool) error {
	m := c.master
	deadline := x.server.timeAt(x.sent.Add(m.timeout))
	cmds := make([]redis.Cmder, 0, len(x.calls)+1)
	var needsAck bool
	for i, call := range x.calls {
		share := x.share(ops, i)
		for j := range share {
			needsAck = needsAck || share[j].verb.needsAck()
		}
		if call != nil && !redis.HasErrorPrefix(call.Err(), "NOSCRIPT") {
			continue
		}
		if len(share) == 1 && share[0].asking {
			cmds = append(cmds, redis.NewCmd(m.life, "asking"))
		}
		x.calls[i] = redis.NewCmd(m.life, m.backend.layout.script().args(share, deadline, load)...)
		cmds = append(cmds, x.calls[i])
	}
	acks := x.server.acks()
	var wait *redis.IntCmd
	if acks > 0 && needsAck {
		wait = redis.NewIntCmd(m.life, "wait", acks, max(min(ackTimeout, m.timeout/2).Milliseconds(), 1))
		cmds = append(cmds, wait)
	}
	if err := c.send(m.life, cmds); err != nil {
		return err
	}
	x.unacked = x.server.judgeAcks(acks, wait)
	return nil
}

// send returns an error only if the connection failed.
func (c *conn) send(ctx context.Context, cmds []redis.Cmder) error {
	if len(cmds) == 1 {
		_ = c.Process(ctx, cmds[0])
	} else {
		pipe := c.Pipeline()
		_ = pipe.BatchProcess(ctx, cmds...)
		_, _ = pipe.Exec(ctx) // it reports only the first error, so each is read below
	}
	for _, cmd := range cmds {
		// go-redis gives up on a connection that has said READONLY.
		if err := cmd.Err(); err != nil && (!isReply(err) || redis.IsReadOnlyError(err)) {
			return err
		}
	}
	return nil
}

// args returns the command that runs ops, as batch.lua reads it.
func (s *script) args(ops []op, deadline int64, withSource bool) []any {
	args := make([]any, 0, 4+3*len(ops))
	if withSource {
		args = append(args, "eval", &s.source, len(ops))
	} else {
		args = append(args, "evalsha", &s.hash, len(ops))
	}
	verbs := strconv.AppendInt(make([]byte, 0, timeDigits+len(ops)), max(deadline, 1e15), 10)
	for i := range ops {
		if ops[i].followers > 0 {
			verbs = append(verbs, '+')
		}
		args, verbs = append(args, &ops[i].key), append(verbs, byte(ops[i].verb))
	}
	args = append(args, verbs)
	for i := range ops { // pointers, since a value would be copied to the heap
		o := &ops[i]
		if o.followers > 0 {
			args = append(args, &o.followers)
		}
		if args = append(args, &o.ticket); o.verb != verbRelease {
			args = append(args, &o.milliseconds)
		}
	}
	return args
}

// deliver answers each operation, or passes it on if the Cluster redirected it.
func (x *exchange) deliver(ops []op, c *cluster) {
	for i, call := range x.calls {
		share := x.share(ops, i)
		r := result{sent: x.sent, roundTrip: x.roundTrip, unacked: x.unacked}
		reply, err := x.read(call, len(share))
		if err != nil {
			if c == nil || !c.redirect(share[0], err) {
				r.err = classify(err)
				fail(share, r)
			}
			continue
		}
		r.serverTime = reply.serverTime
		for j := range share {
			switch r.outcome, r.err = outcome(reply.outcomes[j]), nil; r.outcome {
			case outcomeLate:
				r.err = errLate
			case outcomeError:
				r.err = reply.nextError()
			default:
			}
			share[j].asker.answer(&share[j], r)
		}
	}
}

// reply is what batch.lua returns.
type reply struct {
	outcomes   string
	serverTime int64 // zero if no operation needed it
	failures   string
}

func (x *exchange) read(call *redis.Cmd, ops int) (r reply, err error) {
	text, err := call.Text()
	if err != nil {
		return r, err
	}
	if text, r.failures, _ = strings.Cut(text, "\n"); len(text) < ops {
		return r, errBadReply
	}
	if r.outcomes, text = text[:ops], text[ops:]; text == "" {
		return r, nil
	}
	if r.serverTime, err = strconv.ParseInt(text, 10, 64); err != nil {
		return r, errBadReply
	}
	x.server.setTime(r.serverTime, x.sent.Add(x.roundTrip))
	return r, nil
}

func (r *reply) nextError() error {
	var text string
	text, r.failures, _ = strings.Cut(r.failures, "\n")
	return classify(errors.New(text))
}
