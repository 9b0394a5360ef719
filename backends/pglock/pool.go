package pglock

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/engine"
)

const (
	// poolSize leaves room in four for the listener, and for checkAddress.
	poolSize = 2
	// A connection that has been idle for trustedIdle has pingTimeout to show that it is alive.
	trustedIdle, pingTimeout = 2 * time.Second, 500 * time.Millisecond
)

// pool is a Backend's connections. It is not a pgxpool, which cannot be made from the
// configuration of every other, and takes 15 s to give up a connection to a silent server.
type pool struct {
	conns  *puddle.Pool[*conn]
	config *pgxpool.Config
	server atomic.Value // that of the newest connection
}

func newPool(config *pgxpool.Config) *pool {
	p := &pool{config: config}
	p.conns, _ = puddle.NewPool(&puddle.Config[*conn]{Constructor: p.dial, Destructor: (*conn).close, MaxSize: poolSize}) // only a size can be wrong
	return p
}

// dial makes a connection. If the address now leads to another server, the others go.
func (p *pool) dial(ctx context.Context) (*conn, error) {
	c, err := connect(ctx, p.config)
	if err != nil {
		return nil, err
	}
	if former := p.server.Swap(c.server); former != nil && former != c.server {
		p.conns.Reset()
	}
	return c, nil
}

// checkAddress makes a connection only to see where the address leads.
func (p *pool) checkAddress(ctx context.Context) {
	if c, err := p.dial(ctx); err == nil { // a server with no room for it may still serve the others
		c.close()
	}
}

// use lends a connection, or returns why there is none as an engine.Unsent.
func (p *pool) use(ctx context.Context, requests func(*conn) error) error {
	lent, err := p.acquire(ctx)
	if err != nil {
		return engine.Unsent{Err: err}
	}
	defer lent.Release()
	err = requests(lent.Value())
	if lent.Value().IsClosed() { // what broke one has probably broken the others
		p.conns.Reset()
	}
	return err
}

// exec is conn.exec on any connection.
func (p *pool) exec(ctx context.Context, sql string, reply any) error {
	return p.use(ctx, func(c *conn) error { return c.exec(ctx, sql, reply) })
}

// acquire makes do with a connection that is in use, if the server gives no more.
func (p *pool) acquire(ctx context.Context) (*puddle.Resource[*conn], error) {
	for failures := 1; ; failures++ {
		lent, err := p.conns.Acquire(ctx)
		if err == nil && (lent.IdleDuration() < trustedIdle || lent.Value().isAlive(ctx)) {
			return lent, nil
		}
		if err == nil {
			lent.Destroy()
			continue
		}
		stat := p.conns.Stat()
		if stat.AcquiredResources()+stat.IdleResources() == 0 || !backoff.Sleep(ctx, backoff.Delay(failures)) {
			return nil, fmt.Errorf("cannot get a connection: %w", err)
		}
	}
}
