// Package redislock keeps locks in Redis: one server, a master with replicas,
// Sentinel or Cluster. It needs Redis 6.2 or later, or Valkey.
//
// Operations that arrive while a request is in flight go together in one script
// call, and waiters are woken by pub/sub. By default a grant counts only once the
// master's replicas have it, and a server that may have forgotten a lock grants
// nothing until its holder has been told. So no failover, restart, flush or eviction
// admits a second holder.
package redislock

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// Backend is a store of locks in Redis.
type Backend struct {
	config
	client     redis.UniversalClient
	ownsClient bool
	layout     layout
	topology   topology
	engine     *engine.Engine
	owner      owner

	life       context.Context // the life of the background goroutines
	stop       context.CancelFunc
	connsLife  context.Context // ends a moment after life, for requests in flight
	abortConns context.CancelFunc
	running    sync.WaitGroup
	warned     sync.Map // the warnings that have been logged
}

var (
	_ driver.Backend = (*Backend)(nil)
	_ driver.Courier = (*Backend)(nil)
)

// New returns a Backend on the application's own client, which it never closes.
// It does not wait for the server, so the first call fails where Open would have.
// It makes a few connections of its own, with the client's dialer and credentials.
//
// client must be a *redis.Client, failover clients included, or a
// *redis.ClusterClient. New panics on any other, since a Ring or MultiDBClient
// moves keys between servers, and on an option that makes no sense.
func New(client redis.UniversalClient, opts ...Option) *Backend {
	c, err := configure(opts)
	if err != nil {
		panic(fmt.Errorf("distlock: redislock.New: %w", err))
	}
	return start(client, c)
}

func start(client redis.UniversalClient, c config) *Backend {
	process := driver.ThisProcess()
	process.Host = strings.Join(strings.Fields(process.Host), "-") // spaces part a ticket's fields
	b := &Backend{config: c, client: client, owner: owner{rand.Text()[:16], process}}
	b.life, b.stop = context.WithCancel(context.Background())
	b.connsLife, b.abortConns = context.WithCancel(context.Background())
	var keepAlive func(context.Context, []engine.Ticket, []bool)
	if c.redisson {
		b.layout = newRedissonLayout(b)
	} else {
		queues := newQueueLayout(b)
		b.layout, keepAlive = queues, queues.keepAlive
	}
	switch client := client.(type) {
	case *redis.Client:
		b.topology = newMaster(b, client, new(atomic.Pointer[view]), nil)
	case *redis.ClusterClient:
		b.topology = newCluster(b, client)
	default:
		panic(fmt.Sprintf("distlock: redislock.New needs a *redis.Client or a *redis.ClusterClient, not a %T: a lock must stay on one master", client))
	}
	b.engine = engine.New(transport{b}, engine.Config{
		Traits:         driver.Traits{Lease: c.ttl, NoTokens: c.redisson, NoModes: c.redisson, NoInspection: c.redisson, Once: !c.redisson, Callers: !c.redisson},
		RequestTimeout: c.requestTimeout(),
		KeepAlive:      keepAlive,
		HandsOver:      b.handsOver,
		OnAwaited:      b.layout.onAwaited,
		Name:           b.layout.name(),
	})
	b.topology.start()
	b.layout.start()
	b.running.Go(b.keepSharedLocksLasting)
	return b
}

// Traits implements driver.Describer.
func (b *Backend) Traits() driver.Traits { return b.engine.Traits() }

// Claim implements driver.Backend.
func (b *Backend) Claim(t *driver.Ticket) { b.engine.Claim(t) }

// Renew implements driver.Backend.
func (b *Backend) Renew(t *driver.Ticket) { b.engine.Renew(t) }

// Release implements driver.Backend.
func (b *Backend) Release(t *driver.Ticket, keep time.Duration) { b.engine.Release(t, keep) }

// Status implements driver.Backend.
func (b *Backend) Status(ctx context.Context, lock string) (driver.Status, error) {
	return b.engine.Status(ctx, lock)
}

// List implements driver.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]string, error) {
	return b.engine.List(ctx, prefix)
}

// Break implements driver.Backend.
func (b *Backend) Break(ctx context.Context, lock string) error { return b.engine.Break(ctx, lock) }

// Close implements driver.Backend. Locks still held end with ErrLost, and stay in
// Redis until their leases end: call Locker.Shutdown first.
func (b *Backend) Close() error { return b.engine.Close() }

// topology takes operations to the master that has their key.
type topology interface {
	start()
	// submit answers o, sooner or later. It does not block.
	submit(o op)
	masterOf(ctx context.Context, key string) (*master, error)
	// knownMasterOf takes a lock's name, and returns nil where masterOf might block or fail.
	knownMasterOf(lock string) *master
	// forEachMaster may call fn from several goroutines at once.
	forEachMaster(ctx context.Context, fn func(context.Context, *master) error) error
	// storesWithoutExpiry reports whether any master's locks have none.
	storesWithoutExpiry() bool
	close()
}

// read calls fn with the master of a key, or with the whole Cluster if the key has moved.
func (b *Backend) read(ctx context.Context, key string, fn func(redis.Cmdable) error) error {
	m, err := b.topology.masterOf(ctx, key)
	if err != nil {
		return err
	}
	err = m.withConn(func(c *conn) error { return fn(c) })
	if isRedirection(err) {
		return fn(b.client)
	}
	return err
}

func (b *Backend) warnOnce(message string, args ...any) {
	if _, warned := b.warned.LoadOrStore(message, struct{}{}); !warned {
		b.logger.Warn("distlock: "+message, args...)
	}
}
