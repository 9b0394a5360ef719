package main

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

// redisGroup is what Sentinel and Cluster have in common.
type redisGroup struct {
	masters    masters
	replicasOf func(master *testserver.Redis) []*testserver.Redis
	failover   func(master *testserver.Redis) (*testserver.Redis, error)
}

func (g redisGroup) faults() []fault {
	return append(g.masters.amnesias(),
		g.masters.fault("connections reset", func(master *testserver.Redis, _ *trial, _ *rand.Rand) error { return resetConnections(master) }),
		g.masters.fault("master killed", func(master *testserver.Redis, _ *trial, _ *rand.Rand) error { return g.kill(master) }),
		g.masters.fault("master frozen", func(master *testserver.Redis, _ *trial, _ *rand.Rand) error { return g.freeze(master) }),
		g.masters.fault("replication stalled, master killed, workers paused", g.stallAndKill),
		g.masters.fault("planned failover", func(master *testserver.Redis, _ *trial, _ *rand.Rand) error {
			_, err := g.failover(master)
			return err
		}),
	)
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
func (g redisGroup) stallAndKill(master *testserver.Redis, t *trial, rng *rand.Rand) error {
	replicas := g.replicasOf(master)
	for _, replica := range replicas {
		replica.Pause()
	}
	// Otherwise the writes would wait in the replicas' sockets, and not be lost.
	err := master.Do("CLIENT", "KILL", "TYPE", "replica").Err()
	time.Sleep(time.Second)
	return errors.Join(err, pauseDuring(shuffled(rng, t.seats)[:2], func() error {
		master.Kill()
		for _, replica := range replicas {
			replica.Resume()
		}
		err := g.kill(master)
		time.Sleep(time.Second)
		return err
	}))
}
