package redislock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/wake"
)

const (
	maxRedirects = 3
	// surveyPeriod is how soon a new master is watched even if no lock uses it,
	// so that its restart or the loss of its replicas is seen.
	surveyPeriod = 5 * time.Second
)

// cluster is the topology of a Redis Cluster. It routes operations itself: in a
// ClusterClient's pipeline, WAIT would go to a node at random.
type cluster struct {
	backend *Backend
	client  *redis.ClusterClient
	// Until go-redis has a map of the slots, finding a key's master takes I/O,
	// which submit must leave to mapper.
	mapper  *batch.Batcher[op]
	mapped  atomic.Bool
	changed chan struct{} // asks for a survey
	helpers sync.WaitGroup

	mu         sync.Mutex
	masters    map[*redis.Client]*master
	views      map[string]*atomic.Pointer[view] // by address; a deposed master's is what its heir is judged by
	searchedAt time.Time                        // when discover last found nothing
	closed     bool
}

func newCluster(b *Backend, client *redis.ClusterClient) *cluster {
	c := &cluster{backend: b, client: client, masters: map[*redis.Client]*master{}, views: map[string]*atomic.Pointer[view]{}, changed: make(chan struct{}, 1)}
	c.mapper = batch.New(batch.Limits{Size: 1024, InFlight: 1, Overlap: 1}, c.mapAndRoute)
	return c
}

func (c *cluster) start() {
	c.helpers.Go(func() {
		for life := c.backend.life; life.Err() == nil; {
			c.survey()
			backoff.Sleep(life, lookPeriod/2)
			select {
			case <-life.Done():
			case <-c.changed:
			case <-time.After(surveyPeriod):
			}
		}
	})
}

// surveySoon says that a master has failed, so that another may have taken over.
func (c *cluster) surveySoon() { wake.Signal(c.changed) }

func (c *cluster) close() {
	c.mapper.Close()
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.helpers.Wait()
	for _, m := range c.masters {
		m.close()
	}
}

func (c *cluster) submit(o op) {
	if c.mapped.Load() {
		c.route(c.backend.life, o)
	} else if !c.mapper.Add(o) {
		o.fail(driver.ErrClosed)
	}
}

func (c *cluster) masterOf(ctx context.Context, key string) (*master, error) {
	client, err := c.client.MasterForKey(ctx, key)
	if err != nil {
		return nil, err
	}
	if m := c.master(client); m != nil {
		return m, nil
	}
	return nil, driver.ErrClosed
}

func (c *cluster) knownMasterOf(lock string) *master {
	if !c.mapped.Load() {
		return nil
	}
	m, _ := c.masterOf(c.backend.life, c.backend.layout.key(lock))
	return m
}

func (c *cluster) mapAndRoute(ops []op) {
	ctx, cancel := context.WithTimeout(c.backend.life, c.backend.requestTimeout())
	defer cancel()
	if _, err := c.masterOf(ctx, ops[0].key); err != nil && !errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
		failAll(ops, classify(err))
		return
	}
	for _, o := range ops {
		c.route(ctx, o)
	}
}

func (c *cluster) route(ctx context.Context, o op) {
	m, err := c.masterOf(ctx, o.key)
	if err != nil {
		if c.backend.life.Err() != nil {
			err = driver.ErrClosed
		} else {
			c.client.ReloadState(ctx)
		}
		o.fail(err)
		return
	}
	if !c.mapped.Load() {
		c.mapped.Store(true)
	}
	m.submit(o)
}

func (c *cluster) sendTo(client *redis.Client, o op) {
	if m := c.master(client); m != nil {
		m.submit(o)
	} else {
		o.fail(driver.ErrClosed)
	}
}

// master returns the master for a node's client, or nil after close.
func (c *cluster) master(client *redis.Client) *master {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	m := c.masters[client]
	if m == nil {
		addr := client.Options().Addr
		if c.views[addr] == nil {
			c.views[addr] = new(atomic.Pointer[view])
		}
		m = newMaster(c.backend, client, c.views[addr], c)
		c.masters[client] = m
		m.start()
	}
	return m
}

func (c *cluster) forEachMaster(ctx context.Context, fn func(context.Context, *master) error) error {
	return c.client.ForEachMaster(ctx, func(ctx context.Context, client *redis.Client) error {
		if m := c.master(client); m != nil {
			return fn(ctx, m)
		}
		return driver.ErrClosed
	})
}

// survey starts watching new masters, and stops those that have stepped down.
func (c *cluster) survey() {
	ctx, cancel := context.WithTimeout(c.backend.life, c.backend.requestTimeout())
	defer cancel()
	var current sync.Map
	err := c.forEachMaster(ctx, func(_ context.Context, m *master) error {
		current.Store(m, nil)
		return nil
	})
	if err != nil {
		return
	}
	var former []*master
	c.mu.Lock()
	for client, m := range c.masters {
		if _, ok := current.Load(m); !ok {
			former = append(former, m)
			delete(c.masters, client)
		}
	}
	c.mu.Unlock()
	for _, m := range former {
		m.close()
	}
}

// redirect follows a MOVED or ASK, and reports whether o is now in other hands.
func (c *cluster) redirect(o op, err error) bool {
	addr, moved := redis.IsMovedError(err)
	if moved || redis.IsClusterDownError(err) {
		c.client.ReloadState(c.backend.life)
	}
	o.asking = false
	if !moved {
		addr, o.asking = redis.IsAskError(err)
	}
	if !moved && !o.asking || o.redirects == maxRedirects {
		return false
	}
	o.redirects++
	addr = bracketIPv6(addr)
	target := c.known(addr)
	if target == nil {
		target = c.discover(addr)
	}
	if target == nil {
		o.fail(fmt.Errorf("the lock's slot is moving to a node that serves none yet: %w", err))
	} else {
		c.sendTo(target, o)
	}
	return true
}

func (c *cluster) known(addr string) *redis.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	for client := range c.masters {
		if hasAddress(client, addr) {
			return client
		}
	}
	return nil
}

// discover reloads the topology to find a node, such as a replica just promoted.
// After finding none it rests, or each operation of a batch would reload in turn.
func (c *cluster) discover(addr string) (found *redis.Client) {
	c.mu.Lock()
	resting := time.Since(c.searchedAt) < lookPeriod/4
	c.mu.Unlock()
	if resting {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.backend.life, c.backend.requestTimeout())
	defer cancel()
	var once sync.Once
	_ = c.client.ForEachShard(ctx, func(_ context.Context, client *redis.Client) error {
		if hasAddress(client, addr) {
			once.Do(func() { found = client })
		}
		return nil
	})
	if found == nil {
		c.mu.Lock()
		c.searchedAt = time.Now()
		c.mu.Unlock()
	}
	return found
}

// bracketIPv6 turns "::1:7001", as Redis writes it, into "[::1]:7001".
func bracketIPv6(addr string) string {
	colon := strings.LastIndexByte(addr, ':')
	return net.JoinHostPort(strings.Trim(addr[:max(colon, 0)], "[]"), addr[colon+1:])
}

// hasAddress also knows the address that a node announces, where go-redis has
// put another in its place.
func hasAddress(client *redis.Client, addr string) bool {
	return client.Options().Addr == addr || bracketIPv6(client.Options().NodeAddress) == addr
}
