package redislock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// conn is one connection, pinned out of the client's pool.
//
// Pinning gives three things that the pool cannot. The connection is known to
// lead to one run of one server, since a restart would break it, so no grant can
// slip in between a restart and our noticing. WAIT goes where the writes went.
// And go-redis cannot replay a request on another connection unseen.
type conn struct {
	*redis.Conn
	master           *master
	server           *server
	pinnedAt, usedAt time.Time
}

// conns are a master's pinned connections.
type conns struct {
	master  *master
	most    int
	failing atomic.Bool // the last new connection was of no use

	mu   sync.Mutex
	idle []*conn // the last used is last
}

// idleLimit is how long a connection stays pinned without work.
const idleLimit = 3 * samplePeriod

func newConns(m *master) *conns {
	return &conns{master: m, most: m.client.Options().PoolSize / 2}
}

func (p *conns) get() (c *conn, reused bool, err error) {
	m := p.master
	if err := m.life.Err(); err != nil {
		return nil, false, err
	}
	for c = p.pop(); c != nil; c = p.pop() {
		if c.server == m.history.current.Load() {
			return c, true, nil
		}
		_ = c.Close()
	}
	c = &conn{master: m, pinnedAt: time.Now()}
	if p.failing.Load() {
		// The pool would hand back for ever a sound connection to a master that
		// has become a replica. This kind is closed, so the next one dials.
		c.Conn = m.timedClient().EphemeralConn()
	} else {
		c.Conn = m.timedClient().Conn()
	}
	err = p.examine(c)
	if p.failing.Store(err != nil); err != nil {
		_ = c.Close()
		return nil, false, err
	}
	return c, false, nil
}

func (p *conns) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *conns) put(c *conn) {
	p.mu.Lock()
	keep := len(p.idle) < p.most
	if keep {
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !keep {
		_ = c.Close()
	}
}

// discard gives up a failed connection, and the idle ones, which probably share
// its fate.
func (p *conns) discard(c *conn) {
	_ = c.Close()
	p.dropIdle()
}

func (p *conns) dropIdle() { p.drop(func(*conn) bool { return true }) }

// drop unpins the idle connections that are stale.
func (p *conns) drop(stale func(*conn) bool) {
	var dropped []*conn
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		if !stale(c) {
			return false
		}
		dropped = append(dropped, c)
		return true
	})
	p.mu.Unlock()
	for _, c := range dropped {
		_ = c.Close()
	}
}

// examine asks who is at the other end of c, and how its replicas are.
func (p *conns) examine(c *conn) error {
	m := p.master
	ctx, cancel := context.WithTimeout(m.life, m.timeout)
	defer cancel()
	s, err := takeSample(ctx, c)
	if err != nil {
		return err
	}
	c.usedAt = s.at
	if c.server != nil {
		if s.replID != c.server.last().replID {
			return errors.New("the server has begun a new history") // which a new connection looks into
		}
		c.server.observe(s)
		return nil
	}
	var replaced bool
	if c.server, replaced = m.history.meet(m.backend, s); replaced {
		m.backend.layout.masterChanged()
		m.backend.recheck()
	}
	return nil
}

// sample keeps the knowledge of the server fresh.
func (p *conns) sample() {
	lifetime := p.master.client.Options().ConnMaxLifetime // only the pool can apply it
	p.drop(func(c *conn) bool {
		return time.Since(c.usedAt) > idleLimit || lifetime > 0 && time.Since(c.pinnedAt) > lifetime
	})
	c, reused, err := p.get()
	if err != nil {
		return
	}
	if reused && p.examine(c) != nil {
		p.discard(c)
		return
	}
	server := c.server
	p.put(c)
	server.reconsider(p.master.life, p.master.history.sentinels)
}
