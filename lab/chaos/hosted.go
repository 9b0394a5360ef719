package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

const (
	// keyLoadDelay, in Redis's key-load-delay, makes a few keys load as slowly as gigabytes.
	keyLoadDelay = 5 * time.Millisecond
	// abandonment is how long an old master stays up after the address has moved. It
	// outlasts the 15 s for which a Backend waits for a replica that has gone.
	abandonment = 20 * time.Second
)

// hosted is Redis as providers run it: a master and a replica behind one address,
// which evict keys with an expiry when they are full.
type hosted struct {
	*testserver.Replicated
	master, replica *testserver.Redis // they change places when the address moves
	guest           *testserver.Redis // a second replica, while there is one
}

func hostedConfig() testserver.Option {
	return testserver.Config(
		"maxmemory "+cacheSize, "maxmemory-policy volatile-lru",
		fmt.Sprint("key-load-delay ", keyLoadDelay.Microseconds()),
		"loading-process-events-interval-bytes 1024", // a loading replica shows signs of life, as with real data
	)
}

func startHosted() (*store, error) {
	servers, err := testserver.StartReplicated(1, hostedConfig())
	if err != nil {
		return nil, err
	}
	h := &hosted{Replicated: servers, master: servers.Master, replica: servers.Replicas[0]}
	return &store{
		Topology:     h,
		proxied:      []string{h.master.Addr()},
		faults:       h.faults(),
		awaitHealthy: h.awaitHealthy,
		leftovers:    func() error { return leftoverKeys(h.master) },
	}, nil
}

// Close stops the guest too.
func (h *hosted) Close() {
	h.dismissGuest()
	h.Replicated.Close()
}

func (h *hosted) faults() []fault {
	m := masters(func() ([]*testserver.Redis, error) { return []*testserver.Redis{h.master}, nil })
	eviction := m.fault("eviction of keys with an expiry", overfill)
	eviction.harmless = true
	return append(m.amnesias(),
		eviction,
		fault{name: "address moved", inflict: h.moveAddress, sequel: &fault{name: "old master demoted", inflict: h.demote}},
		fault{name: "replica resyncs slowly", inflict: h.resync, harmless: true},
		fault{name: "replica joins slowly", inflict: h.join, harmless: true, sequel: &fault{
			name:    "replica removed",
			inflict: func(*trial, *rand.Rand) error { h.dismissGuest(); return nil },
		}},
	)
}

// awaitHealthy waits for the replica, unless that is an old master which is still up.
func (h *hosted) awaitHealthy() error {
	info, err := h.replica.Info("replication")
	if err != nil || info["role"] == "master" {
		return err
	}
	return h.master.AwaitReplicas(1)
}

// moveAddress promotes the replica, and leaves the old master up with its
// connections. One worker connects anew, or is replaced by one that does.
func (h *hosted) moveAddress(t *trial, rng *rand.Rand) error {
	h.master, h.replica = h.replica, h.master
	if err := replicaOf(h.master, "NO", "ONE"); err != nil {
		return err
	}
	for _, link := range t.links {
		link.MoveTo(h.master.Addr())
	}
	if s := pick(rng, t.seats...); rng.IntN(2) == 0 {
		s.links[0].Cut()
		s.links[0].Heal()
	} else if err := t.replace(s); err != nil {
		return err
	}
	time.Sleep(abandonment)
	return nil
}

func (h *hosted) demote(*trial, *rand.Rand) error { return follow(h.replica, h.master) }

func (h *hosted) resync(t *trial, _ *rand.Rand) error {
	return h.withBallast(t, func() error {
		return errors.Join(h.replica.Restart(), h.master.AwaitReplicas(1))
	})
}

func (h *hosted) join(t *trial, _ *rand.Rand) (err error) {
	if h.guest, err = testserver.StartRedis(hostedConfig()); err != nil {
		return err
	}
	return h.withBallast(t, func() error { return errors.Join(follow(h.guest, h.master), h.master.AwaitReplicas(2)) })
}

func (h *hosted) dismissGuest() {
	if h.guest != nil {
		h.guest.Close()
		h.guest = nil
	}
}

// withBallast runs load while the master has data that takes two leases to load.
func (h *hosted) withBallast(t *trial, load func() error) error {
	onEachKey := func(command string) error {
		script := fmt.Sprintf(`for i = 1, ARGV[1] do local key = "ballast:" .. i; redis.call(%s) end return 0`, command)
		return h.master.Do("EVAL", script, 0, int64(2*t.ttl/keyLoadDelay)).Err()
	}
	return errors.Join(onEachKey(`"SET", key, redis.sha1hex(key)`), load(), onEachKey(`"DEL", key`))
}

func follow(replica, master *testserver.Redis) error {
	host, port, err := net.SplitHostPort(master.Addr())
	if err != nil {
		return err
	}
	return replicaOf(replica, host, port)
}

// replicaOf changes a server's role for good, so that it has the same after a restart.
func replicaOf(server *testserver.Redis, host, port string) error {
	return errors.Join(server.Do("REPLICAOF", host, port).Err(), server.Do("CONFIG", "REWRITE").Err())
}
