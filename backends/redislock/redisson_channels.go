package redislock

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/wake"
)

const (
	redissonChannels = "redisson_lock__channel:"
	// headStart lets those who were already listening win the lock from which a
	// new waiter stood back. A JVM needs a round trip and two thread switches.
	headStart = 10 * time.Millisecond
)

func redissonChannel(lock string) string {
	if strings.Contains(lock, "{") {
		return redissonChannels + lock
	}
	return redissonChannels + "{" + lock + "}"
}

// lockChannels listens on Redisson's channel of each lock that has a waiter. On a
// Cluster, Redisson publishes only on the lock's shard, so each master has its
// own subscriber, and a channel follows its slot within a second.
type lockChannels struct {
	backend *Backend
	changed chan struct{} // signalled when the set of awaited locks changes

	mu          sync.Mutex
	subscribers map[*redis.Client]*masterSubscriber
}

type masterSubscriber struct {
	*subscriber
	stop context.CancelFunc
}

func newLockChannels(b *Backend) *lockChannels {
	return &lockChannels{backend: b, changed: make(chan struct{}, 1), subscribers: map[*redis.Client]*masterSubscriber{}}
}

func (c *lockChannels) start() { c.backend.running.Go(c.follow) }

// onAwaited also has a new waiter try again soon. Its first claim leaves a free lock
// to anyone who is subscribed, which may be only this Backend, from an earlier wait.
// No new subscription is then confirmed, and nothing else would wake it.
func (c *lockChannels) onAwaited(lock string, awaited bool) {
	wake.Signal(c.changed)
	if awaited {
		time.AfterFunc(headStart, func() { c.backend.engine.WakeOldest(lock) })
	}
}

func (c *lockChannels) isDeaf() bool {
	return slices.ContainsFunc(c.all(), func(s *subscriber) bool { return s.deaf.Load() })
}

func (c *lockChannels) masterChanged() {
	for _, s := range c.all() {
		s.reconnect()
	}
}

func (c *lockChannels) all() (all []*subscriber) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.subscribers {
		all = append(all, s.subscriber)
	}
	return all
}

func (c *lockChannels) follow() {
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for {
		select {
		case <-c.backend.life.Done():
			return
		case <-c.changed:
			c.assign(false)
		case <-ticks.C:
			c.assign(true)
		}
	}
}

// assign gives each master's subscriber the wanted channels whose slots it has.
func (c *lockChannels) assign(retireIdle bool) {
	b := c.backend
	ctx, cancel := context.WithTimeout(b.life, b.requestTimeout())
	defer cancel()
	channels := map[*redis.Client][]string{}
	for _, lock := range b.engine.Awaited() {
		// An unmatched brace can put the channel on another master than its lock.
		channel := redissonChannel(lock)
		if m, err := b.topology.masterOf(ctx, channel); err == nil {
			channels[m.client] = append(channels[m.client], channel)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for client := range channels {
		if c.subscribers[client] == nil {
			c.subscribers[client] = c.subscribe(client)
		}
	}
	for client, s := range c.subscribers {
		s.listenTo(channels[client]...)
		if retireIdle && channels[client] == nil {
			s.stop()
			delete(c.subscribers, client)
		}
	}
}

func (c *lockChannels) subscribe(client *redis.Client) *masterSubscriber {
	b := c.backend
	s := newSubscriber(b, client,
		func(channel, _ string) { c.wakeWaiter(channel) },
		func(channel string) { time.AfterFunc(headStart, func() { c.wakeWaiter(channel) }) })
	ctx, stop := context.WithCancel(b.life)
	b.running.Go(func() {
		_, isCluster := b.client.(*redis.ClusterClient)
		s.sharded = isCluster && !isUnknownCommand(client.PubSubShardNumSub(ctx).Err()) // since Redis 7
		s.run(ctx)
	})
	return &masterSubscriber{s, stop}
}

// wakeWaiter has the oldest waiter race for a channel's lock. "a" and "{a}" share one.
func (c *lockChannels) wakeWaiter(channel string) {
	tagged := strings.TrimPrefix(channel, redissonChannels)
	c.backend.engine.WakeOldest(tagged)
	c.backend.engine.WakeOldest(strings.TrimSuffix(strings.TrimPrefix(tagged, "{"), "}"))
}
