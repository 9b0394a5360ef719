// Package pglock keeps locks in PostgreSQL, directly or behind a pooler such as PgBouncer.
//
// A lock is rows in a table, and pins no connection: a Backend uses four at most.
// Operations that arrive while a request is in flight go together in one function call.
// A server that may have forgotten a lock grants nothing until its lease has ended, so
// no crash, failover or TRUNCATE admits a second holder.
package pglock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/engine"
	"github.com/distlock/distlock/internal/storeurl"
)

// Scheme lets backends.Open read postgres:// and postgresql://, given to backends.With.
var Scheme = driver.Scheme{
	Names: []string{"postgres", "postgresql"},
	Open: func(ctx context.Context, url string, settings driver.Settings) (driver.Backend, error) {
		b, err := Open(ctx, url, func(c *config) { c.logger, c.inspectOnly = settings.Logger, settings.InspectOnly })
		if err != nil {
			return nil, err
		}
		return b, nil
	},
}

// Backend is a store of locks in PostgreSQL. It implements driver.Backend and
// driver.Describer. Locks that are held when it is closed end with ErrLost, and stay
// until their leases end: call Locker.Shutdown first.
type Backend struct{ describedBackend }

type describedBackend interface {
	driver.Backend
	driver.Describer
}

// Open connects to the database that a URL names, makes the schema if it is missing,
// and checks that it can hold locks. If the server has only just started, or the schema is
// new and behind a pooler, Open waits up to 3 s, until it grants. opts apply before the URL's parameters.
func Open(ctx context.Context, url string, opts ...Option) (*Backend, error) {
	server, c, err := parseURL(url, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	}
	e := start(server, c)
	if err := e.AwaitReady(ctx, 1); err != nil {
		return nil, fmt.Errorf("distlock: cannot use PostgreSQL at %s:%d: %w", server.ConnConfig.Host, server.ConnConfig.Port, err)
	}
	return &Backend{e}, nil
}

// New returns a Backend on the database of the application's own pool. It makes its own
// connections, with the pool's settings and hooks, so that a pool which is exhausted
// loses no lock. It does not wait for the server, so the first call fails where Open
// would have. It panics on an option that makes no sense.
func New(pool *pgxpool.Pool, opts ...Option) *Backend {
	c, err := configure(opts)
	if err != nil {
		panic(fmt.Errorf("distlock: pglock.New: %w", err))
	}
	return &Backend{start(pool.Config(), c)}
}

// store is the engine's Store, and its one Conn: the pool replaces connections by itself.
type store struct {
	config
	owner   int64
	process driver.Process
	pool    *pool
	link    *engine.Link

	seen    atomic.Pointer[sighting] // of the last look that succeeded
	writes  atomic.Int64             // rows written since the last vacuum
	damaged atomic.Bool              // a batch has missed a part of the schema, which a look may not need
}

func start(server *pgxpool.Config, c config) engine.Batched {
	s := &store{config: c, owner: 1 + rand.Int64N(1<<62), process: driver.ThisProcess(), pool: newPool(server)}
	s.seen.Store(new(sighting))
	return engine.NewBatched(s, engine.Config{
		Name:           "PostgreSQL",
		Traits:         driver.Traits{Lease: c.ttl, Once: true, Callers: true},
		RequestTimeout: c.requestTimeout(),
		InspectOnly:    c.inspectOnly,
		KeepAlive:      s.keepAlive,
	}, batch.Limits{Size: 256, InFlight: poolSize - 1, Overlap: 64})
}

// Connect implements engine.Store.
func (s *store) Connect(link *engine.Link) (engine.Conn, error) {
	s.link, s.pool.life = link, link.Context()
	link.OnEnd(s.pool.close)
	link.Every(sweepPeriod, s.keepUp)
	link.Every(s.ttl/4, s.pool.checkAddress)
	return s, nil
}
