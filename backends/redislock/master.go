package redislock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
)

// master sends operations to one master, in batches. Without a Cluster it is the
// whole topology.
//
// WAIT blocks its connection, so operations that need it have a lane of their
// own, and a slow replica holds up neither releases nor heartbeats.
type master struct {
	backend *Backend
	client  *redis.Client
	cluster *cluster // nil outside one
	timeout time.Duration
	conns   *conns
	history *history

	plain, acked *batch.Batcher[op]
	life         context.Context // the life of its goroutines
	stop         context.CancelFunc
	sampled      chan struct{} // closed when the sampler has ended
}

func newMaster(b *Backend, client *redis.Client, h *history, c *cluster) *master {
	m := &master{backend: b, client: client, cluster: c, history: h, timeout: b.requestTimeout(), sampled: make(chan struct{})}
	if limit := client.Options().ReadTimeout; limit > 0 {
		m.timeout = min(m.timeout, limit)
	}
	m.life, m.stop = context.WithCancel(b.life)
	m.conns = newConns(m)
	limits := batch.Limits{Size: 128, InFlight: 4, Overlap: 32}
	m.plain, m.acked = batch.New(limits, m.send), batch.New(limits, m.send)
	return m
}

func (m *master) start() {
	go func() {
		defer close(m.sampled)
		for ok := true; ok; ok = sleep(m.life, samplePeriod) {
			m.conns.sample()
		}
	}()
}

func (m *master) close() {
	m.stop()
	m.plain.Close()
	m.acked.Close()
	<-m.sampled
	m.conns.dropIdle()
}

// timedClient returns the client with our time-outs: a lent one may ignore contexts
// and have none. Each Conn needs a copy of its own, since go-redis has them write
// their client's options during the handshake, each under another mutex.
func (m *master) timedClient() *redis.Client { return m.client.WithTimeout(m.timeout) }

func (m *master) masterOf(context.Context, string) (*redis.Client, error) { return m.client, nil }

func (m *master) forEachMaster(ctx context.Context, fn func(context.Context, *master) error) error {
	return fn(ctx, m)
}

func (m *master) submit(o op) {
	lane := m.plain
	if s := m.history.current.Load(); s != nil && o.verb.needsAck() && s.acks() > 0 {
		lane = m.acked
	}
	if !lane.Add(o) {
		fail([]op{o}, result{err: m.stopped()})
	}
}

// stopped returns the error for operations that come after close.
func (m *master) stopped() error {
	if m.backend.life.Err() != nil {
		return driver.ErrClosed
	}
	return errors.New("the server is no longer a master of the Cluster")
}

// send runs one batch and answers each operation in it.
func (m *master) send(ops []op) {
	ops = failClaims(ops, context.Canceled, isAbandoned) // or an outage would pile them up
	// A second break could hit the next holder.
	mayRetry := !slices.ContainsFunc(ops, func(o op) bool { return o.verb == verbBreak })
	for ; len(ops) > 0; mayRetry = false {
		c, reused, err := m.conns.get()
		if err != nil {
			m.giveUp(ops, err)
			return
		}
		if ops = c.server.holdBack(ops); len(ops) == 0 {
			m.conns.put(c)
			return
		}
		r, err := c.run(ops)
		if err == nil {
			m.conns.put(c)
			r.deliver(ops, m.cluster)
			return
		}
		m.conns.discard(c)
		for i := range ops {
			ops[i].doubtful = true
		}
		// A connection may have died while idle, which says nothing of the server.
		if !mayRetry || !reused || isTimeout(err) {
			m.giveUp(ops, err)
			return
		}
	}
}

func (m *master) giveUp(ops []op, err error) {
	if m.life.Err() != nil {
		err = m.stopped()
	} else if m.cluster != nil {
		// Under a short deadline go-redis does not notice a dead master by itself.
		m.cluster.client.ReloadState(m.life)
	}
	fail(ops, result{err: classify(err)})
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}
