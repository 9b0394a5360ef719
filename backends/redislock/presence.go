package redislock

import (
	"context"
	"strconv"
	"sync"
)

// presence is a Backend's subscription on one master, by which newcomers know that it
// is there. Unlike a key, a subscription outlives a flush.
type presence struct {
	master     *master
	channel    string
	subscriber *subscriber
	start      sync.Once
	tried      chan struct{} // closed when the first attempt has succeeded or failed
}

// newPresence has onNews called when a newcomer asks, and when the connection changes.
func newPresence(m *master, onNews func()) *presence {
	// Channels are shared by all of a server's databases.
	p := &presence{master: m, channel: m.backend.witnessName() + ":" + strconv.Itoa(m.client.Options().DB), tried: make(chan struct{})}
	markTried := sync.OnceFunc(func() { close(p.tried) })
	onChange := func() {
		markTried()
		onNews()
	}
	p.subscriber = newSubscriber(m.backend, m.client, func(_, _ string) { onNews() }, func(string) { onChange() })
	p.subscriber.onDeaf = onChange
	p.subscriber.pingEvery = redialPeriod // no caller waits on it, and a look finds a dead server sooner
	p.subscriber.listenTo(p.channel)
	return p
}

// join subscribes, the first time, and waits for the answer.
func (p *presence) join() {
	m := p.master
	p.start.Do(func() { m.running.Go(func() { p.subscriber.run(m.life) }) })
	select {
	case <-p.tried:
	case <-m.life.Done():
	}
}

func (p *presence) reconnect() { p.subscriber.reconnect() }

// isAlone reports whether no other Backend is subscribed. It has any that is look now.
func (p *presence) isAlone(ctx context.Context, c *conn) bool {
	others, err := c.Publish(ctx, p.channel, "?").Result()
	return err == nil && others == 0
}
