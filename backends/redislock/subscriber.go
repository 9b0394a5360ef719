package redislock

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/wake"
)

const (
	pingPeriod = time.Second
	// maxUnanswered is how many pings a connection may leave unanswered, and still count as alive.
	maxUnanswered = 2
	// deniedPause spaces out attempts that would each add to the ACL log.
	deniedPause = 30 * time.Second
)

var errResubscribe = errors.New("the subscription may be on the wrong server, or dead")

// subscriber keeps one connection subscribed to a changing set of channels.
//
// go-redis's Channel drops messages, and its health check never waits for its
// PONG, so the loop is our own. Messages are only hints: whatever was published
// before a confirmation is made up for by onSubscribed.
type subscriber struct {
	backend      *Backend
	client       redis.UniversalClient
	sharded      bool // listen on the sharded channel of each name too
	onMessage    func(channel, payload string)
	onSubscribed func(channel string)
	pingEvery    time.Duration
	onDeaf       func() // may be nil

	deaf    atomic.Bool
	heard   atomic.Bool // a message has come since the last ping was due
	stale   atomic.Bool
	wanted  atomic.Pointer[map[string]struct{}]
	changed chan struct{} // signalled after a change to stale or wanted
}

func newSubscriber(b *Backend, client redis.UniversalClient, onMessage func(channel, payload string), onSubscribed func(channel string)) *subscriber {
	s := &subscriber{backend: b, client: client, onMessage: onMessage, onSubscribed: onSubscribed, changed: make(chan struct{}, 1), pingEvery: pingPeriod}
	s.listenTo()
	return s
}

// listenTo replaces the set of channels, without blocking.
func (s *subscriber) listenTo(channels ...string) {
	wanted := make(map[string]struct{}, len(channels))
	for _, channel := range channels {
		wanted[channel] = struct{}{}
	}
	s.wanted.Store(&wanted)
	wake.Signal(s.changed)
}

// reconnect replaces the connection. After a Sentinel switch, go-redis leaves it
// on the old master.
func (s *subscriber) reconnect() {
	s.stale.Store(true)
	wake.Signal(s.changed)
}

func (s *subscriber) run(ctx context.Context) {
	for failures := 1; ctx.Err() == nil; failures++ {
		began := time.Now()
		err := s.listen(ctx)
		s.deaf.Store(true)
		if s.onDeaf != nil {
			s.onDeaf()
		}
		if time.Since(began) > pingPeriod {
			failures = 0
		}
		pause := backoff.Delay(failures)
		if isDenied(err) {
			s.backend.warnOnce("Redis does not allow the wake-up channel, so waiters poll", "cause", classify(err))
			pause = deniedPause
		}
		backoff.Sleep(ctx, pause)
	}
}

// listen serves one connection until it fails.
func (s *subscriber) listen(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel(nil)
	node, err := s.node(ctx)
	if err != nil {
		return err
	}
	pubsub := node.WithTimeout(s.backend.requestTimeout()).Subscribe(ctx) // a lent client may have none
	defer pubsub.Close()

	s.stale.Store(false)
	subscribed := map[string]struct{}{}
	if err := s.reconcile(ctx, pubsub, subscribed); err != nil {
		return err
	}
	var unanswered atomic.Int32
	receiver.Go(func() { cancel(s.receive(ctx, pubsub, &unanswered)) })
	pings := time.NewTicker(s.pingEvery)
	defer pings.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.changed:
			err = s.reconcile(ctx, pubsub, subscribed)
		case <-pings.C:
			if s.heard.Swap(false) {
				continue // a message shows as much as a ping would
			}
			err = pubsub.Ping(ctx)
			if unanswered.Add(1) > maxUnanswered {
				err = errResubscribe
			}
		}
		if err != nil {
			return err
		}
	}
}

// node returns the server to listen on: in a Cluster, a master taken at random.
func (s *subscriber) node(ctx context.Context) (*redis.Client, error) {
	if client, ok := s.client.(*redis.Client); ok {
		return client, nil
	}
	m, err := s.backend.topology.masterOf(ctx, rand.Text())
	if err != nil {
		return nil, err
	}
	return m.client, nil
}

func (s *subscriber) receive(ctx context.Context, pubsub *redis.PubSub, unanswered *atomic.Int32) error {
	for {
		received, err := pubsub.Receive(ctx)
		if err != nil {
			return err
		}
		unanswered.Store(0)
		s.deaf.Store(false)
		switch received := received.(type) {
		case *redis.Message:
			s.heard.Store(true)
			s.onMessage(received.Channel, received.Payload)
		case *redis.Subscription:
			if received.Kind == "subscribe" {
				s.onSubscribed(received.Channel)
			}
		}
	}
}

// reconcile brings the connection's channels into line with those wanted.
func (s *subscriber) reconcile(ctx context.Context, pubsub *redis.PubSub, subscribed map[string]struct{}) error {
	if s.stale.Load() {
		return errResubscribe
	}
	wanted := *s.wanted.Load()
	for channel := range subscribed {
		if _, ok := wanted[channel]; ok {
			continue
		}
		if err := s.unsubscribe(ctx, pubsub, channel); err != nil {
			return err
		}
		delete(subscribed, channel)
	}
	for channel := range wanted {
		if _, ok := subscribed[channel]; ok {
			continue
		}
		if err := s.subscribe(ctx, pubsub, channel); err != nil {
			return err
		}
		subscribed[channel] = struct{}{}
	}
	return nil
}

func (s *subscriber) subscribe(ctx context.Context, pubsub *redis.PubSub, channel string) error {
	if s.sharded { // first, so that the plain confirmation covers both
		if err := pubsub.SSubscribe(ctx, channel); err != nil {
			return err
		}
	}
	return pubsub.Subscribe(ctx, channel)
}

func (s *subscriber) unsubscribe(ctx context.Context, pubsub *redis.PubSub, channel string) error {
	if err := pubsub.Unsubscribe(ctx, channel); err != nil || !s.sharded {
		return err
	}
	return pubsub.SUnsubscribe(ctx, channel)
}
