package pglock

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/engine"
)

// poolSize has room for two batches and a look. The listener has a connection of its own.
const poolSize = 3

// pool is a Backend's connections. Unlike pgxpool and puddle, it follows the address when
// that leads to another server, and goes on with those it has while no more are to be had.
type pool struct {
	life    context.Context // of the link, set before any use
	config  *pgxpool.Config
	dialing sync.WaitGroup

	mu   sync.Mutex
	idle []*conn // a stack, since the session that was used last has the warmest caches

	available  chan struct{} // one for each idle connection
	places     chan struct{} // one for each connection that is open or being made
	open       atomic.Int32
	generation atomic.Int64 // connections of an earlier one are not used again
	server     atomic.Value // that of the newest connection
}

func newPool(config *pgxpool.Config) *pool {
	return &pool{config: config, available: make(chan struct{}, poolSize), places: make(chan struct{}, poolSize)}
}

// use lends a connection, or returns why there is none as an engine.UnsentError.
func (p *pool) use(ctx context.Context, requests func(*conn) error) error {
	c, err := p.get(ctx)
	if err != nil {
		return engine.UnsentError{Err: err}
	}
	defer p.put(c)
	return requests(c)
}

// exec is conn.exec on any connection.
func (p *pool) exec(ctx context.Context, sql string, reply any) error {
	return p.use(ctx, func(c *conn) error { return c.exec(ctx, sql, reply) })
}

func (p *pool) get(ctx context.Context) (*conn, error) {
	var retry <-chan time.Time
	places, dialed := p.places, make(chan error, 1)
	for failures := 0; ; {
		var c *conn
		select {
		case <-p.available:
			c = p.pop()
		default:
			select {
			case <-p.available:
				c = p.pop()
			case places <- struct{}{}:
				places = nil
				p.dialing.Go(func() { dialed <- p.grow() }) // it may outlast ctx, and serve a later caller
			case err := <-dialed:
				switch {
				case err == nil: // another caller may have taken it
					places = p.places
				case p.open.Load() == 0:
					return nil, err
				default:
					failures++
					retry = time.After(backoff.Delay(failures))
				}
			case <-retry:
				places = p.places
			case <-ctx.Done():
				return nil, fmt.Errorf("no connection in time: %w", ctx.Err())
			}
		}
		switch {
		case c == nil:
		case c.generation == p.generation.Load() && c.isAlive(ctx):
			return c, nil
		default:
			p.discard(c)
		}
	}
}

// put takes back a connection. What broke one has probably broken the others.
func (p *pool) put(c *conn) {
	if c.IsClosed() {
		p.generation.CompareAndSwap(c.generation, c.generation+1)
		p.discard(c)
		return
	}
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	p.available <- struct{}{}
}

// pop needs its caller to have received from available.
func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

// grow fills a place that has been taken.
func (p *pool) grow() error {
	c, err := p.dial(p.life)
	if err != nil {
		<-p.places
		return err
	}
	p.open.Add(1)
	p.put(c)
	return nil
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	c, err := connect(ctx, p.config)
	if err != nil {
		return nil, err
	}
	if p.server.Swap(c.server) != c.server {
		p.generation.Add(1)
	}
	c.generation = p.generation.Load()
	return c, nil
}

// checkAddress makes a connection only to see where the address leads.
func (p *pool) checkAddress(ctx context.Context) {
	select {
	case p.places <- struct{}{}:
	default:
		select {
		case p.places <- struct{}{}:
		case <-p.available: // its place is taken over
			p.pop().close()
			p.open.Add(-1)
		case <-ctx.Done():
			return
		}
	}
	if c, err := p.dial(ctx); err == nil { // a server with no room for it may still serve the others
		c.close()
	}
	<-p.places
}

func (p *pool) discard(c *conn) {
	c.close()
	p.open.Add(-1)
	<-p.places
}

// close needs life to have ended, and every connection to have been put back.
func (p *pool) close() {
	p.dialing.Wait()
	for _, c := range p.idle {
		c.close()
	}
}
