package main

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

// fault is one kind of trouble.
type fault struct {
	name     string
	inflict  func(t *trial, rng *rand.Rand) error // returns when it is over
	harmless bool                                 // it may cost no lock, and grants may not pause
	sequel   *fault                               // what always comes next, to undo it
}

// outage returns a length that a lease may or may not outlast.
func outage(t *trial, rng *rand.Rand) time.Duration { return between(rng, t.ttl/10, t.ttl*3/2) }

func workerFaults() []fault {
	return []fault{
		{name: "worker killed", inflict: func(t *trial, rng *rand.Rand) error { return t.replace(pick(rng, t.seats...)) }},
		{name: "worker paused", inflict: func(t *trial, rng *rand.Rand) error {
			return pauseDuring(shuffled(rng, t.seats)[:1], func() error { time.Sleep(outage(t, rng)); return nil })
		}},
	}
}

func linkFaults() []fault {
	onLinks := func(name string, spoil func(link *proxy.Proxy, delay time.Duration)) fault {
		return fault{name: name, inflict: func(t *trial, rng *rand.Rand) error {
			// Mostly one worker's, since the others can then take what it holds.
			links := pick(rng, t.seats...).links
			if rng.IntN(4) == 0 {
				links = t.links
			}
			delay := between(rng, 10*time.Millisecond, t.ttl/4)
			for _, link := range links {
				spoil(link, delay)
				defer link.Heal()
			}
			time.Sleep(outage(t, rng))
			return nil
		}}
	}
	return []fault{
		onLinks("link cut", func(link *proxy.Proxy, _ time.Duration) { link.Cut() }),
		onLinks("link silent", func(link *proxy.Proxy, _ time.Duration) { link.BlackHole() }),
		onLinks("replies dropped", func(link *proxy.Proxy, _ time.Duration) { link.DropReplies() }),
		onLinks("link delayed", func(link *proxy.Proxy, delay time.Duration) {
			link.DelayRequests(delay)
			link.DelayReplies(delay)
		}),
	}
}

func leaderFaults(e *testserver.Ensemble) []fault {
	depose := func(name string, stop func(*testserver.ZooKeeper), revive func(*testserver.ZooKeeper) error) fault {
		return fault{name: name, inflict: func(*trial, *rand.Rand) error {
			leader, err := e.Leader()
			if err != nil {
				return err
			}
			stop(leader)
			_, err = e.Leader()
			return errors.Join(err, revive(leader))
		}}
	}
	return []fault{
		depose("leader killed", (*testserver.ZooKeeper).Kill, (*testserver.ZooKeeper).Restart),
		depose("leader frozen", (*testserver.ZooKeeper).Pause, func(z *testserver.ZooKeeper) error { z.Resume(); return nil }),
	}
}
