package main

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

// fault is one kind of trouble. inflict causes it, and returns when it is over.
type fault struct {
	name    string
	inflict func(t *trial, rng *rand.Rand) error
}

// outage returns a length that a lease may or may not outlast.
func outage(t *trial, rng *rand.Rand) time.Duration { return between(rng, t.ttl/10, t.ttl*3/2) }

func workerFaults() []fault {
	return []fault{
		{"worker killed", func(t *trial, rng *rand.Rand) error { return t.replace(pick(rng, t.seats...)) }},
		{"worker paused", func(t *trial, rng *rand.Rand) error {
			return pick(rng, t.seats...).pauseDuring(func() { time.Sleep(outage(t, rng)) })
		}},
	}
}

func linkFaults() []fault {
	onLinks := func(name string, spoil func(link *proxy.Proxy, delay time.Duration)) fault {
		return fault{name, func(t *trial, rng *rand.Rand) error {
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
		return fault{name, func(*trial, *rand.Rand) error {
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

// redisGroup is what Sentinel and Cluster have in common.
type redisGroup struct {
	masters    func() ([]*testserver.Redis, error) // waits until all are running and agreed on
	replicasOf func(master *testserver.Redis) []*testserver.Redis
	failover   func(master *testserver.Redis) (*testserver.Redis, error)
}

func (g redisGroup) faults() []fault {
	onMaster := func(name string, inflict func(master *testserver.Redis) error) fault {
		return fault{name, func(_ *trial, rng *rand.Rand) error { return g.withMaster(rng, inflict) }}
	}
	return []fault{
		onMaster("connections reset", resetConnections),
		onMaster("master killed", g.kill),
		onMaster("master frozen", g.freeze),
		onMaster("master restarted empty", (*testserver.Redis).Restart),
		{"replication stalled, master killed, workers paused", func(t *trial, rng *rand.Rand) error {
			return g.withMaster(rng, func(master *testserver.Redis) error { return g.stallAndKill(master, t.seats, rng) })
		}},
		onMaster("planned failover", func(master *testserver.Redis) error {
			_, err := g.failover(master)
			return err
		}),
	}
}

func (g redisGroup) withMaster(rng *rand.Rand, use func(master *testserver.Redis) error) error {
	masters, err := g.masters()
	if err != nil {
		return err
	}
	return use(pick(rng, masters...))
}

func resetConnections(master *testserver.Redis) error {
	for _, kind := range slices.Repeat([]string{"normal", "pubsub"}, 5) {
		if err := master.Do("CLIENT", "KILL", "TYPE", kind).Err(); err != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}

// kill brings the master back once it has been replaced.
func (g redisGroup) kill(master *testserver.Redis) error {
	master.Kill()
	_, err := g.masters()
	return errors.Join(err, master.Restart())
}

// freeze wakes the master once it has been replaced, with its clients still
// connected and their requests waiting.
func (g redisGroup) freeze(master *testserver.Redis) error {
	master.Pause()
	defer master.Resume()
	_, err := g.masters()
	return err
}

// stallAndKill has a replica promoted that lacks the master's last second.
//
// A holder asks the new master about its lock at once, so it would mostly learn of
// a forgotten grant before anyone else entered. Two workers therefore fall asleep
// while the master still grants, and wake with their leases still running.
func (g redisGroup) stallAndKill(master *testserver.Redis, seats []*seat, rng *rand.Rand) error {
	replicas := g.replicasOf(master)
	for _, replica := range replicas {
		replica.Pause()
	}
	// Otherwise the writes would wait in the replicas' sockets, and not be lost.
	err := master.Do("CLIENT", "KILL", "TYPE", "replica").Err()
	time.Sleep(time.Second)
	order := rng.Perm(len(seats))
	var inner error
	outer := seats[order[0]].pauseDuring(func() {
		inner = seats[order[1]].pauseDuring(func() {
			master.Kill()
			for _, replica := range replicas {
				replica.Resume()
			}
			err = errors.Join(err, g.kill(master))
			time.Sleep(time.Second)
		})
	})
	return errors.Join(err, inner, outer)
}
