//go:build interop

package interop_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// redisSite is one Redis server or a Cluster.
type redisSite struct {
	topology string // as Peer.java names it
	url      string
	masters  []*testserver.Redis
}

func newSingle(t *testing.T) redisSite {
	server := testserver.NewRedis(t)
	return redisSite{"single", server.URL(), []*testserver.Redis{server}}
}

func newCluster(t *testing.T) redisSite {
	cluster := testserver.NewCluster(t, 0, testserver.FailureTimeout(patience))
	return redisSite{"cluster", cluster.URL(), cluster.Nodes}
}

func (s redisSite) goURL(lease time.Duration) string {
	return testserver.WithParams(s.url, "compat=redisson", "ttl="+lease.String())
}

func (s redisSite) startJava(t *testing.T, lease time.Duration) *peer {
	return startJava(t, s.topology, s.masters[0].Addr(), lease)
}

func (s redisSite) javaName(name string) string { return name }

// javaRefusals counts Java's failed attempts. Each reads the lock's PTTL, which Go never does.
func (s redisSite) javaRefusals(t *testing.T) (total int) {
	for _, master := range s.masters {
		stats, err := master.Info("commandstats")
		must(t, err)
		var calls int
		_, _ = fmt.Sscanf(stats["cmdstat_pttl"], "calls=%d", &calls) // absent until the first
		total += calls
	}
	return total
}

// putToSleep returns once Java has tried, subscribed and tried again. From then on
// only a message wakes it before the lease ends.
func (s redisSite) putToSleep(t *testing.T, java javaLock) {
	t.Helper()
	before := s.javaRefusals(t)
	java.startWaiting(t)
	eventually.True(t, "Java has tried twice", func() bool { return s.javaRefusals(t) >= before+2 })
}

// listeners counts subscriptions to the kind of channel that Redisson publishes on.
func (s redisSite) listeners(t *testing.T, channel string) (total int64) {
	command := "numsub"
	if s.topology == "cluster" {
		command = "shardnumsub"
	}
	for _, master := range s.masters {
		reply, err := master.Do("pubsub", command, channel).Slice()
		must(t, err)
		total += reply[1].(int64)
	}
	return total
}

// overhear subscribes to a channel of that kind.
func (s redisSite) overhear(t *testing.T, channel string) *redis.PubSub {
	var client redis.UniversalClient
	var pubsub *redis.PubSub
	if s.topology == "cluster" {
		client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.masters[0].Addr()}})
		pubsub = client.SSubscribe(t.Context(), channel)
	} else {
		client = redis.NewClient(s.masters[0].Options())
		pubsub = client.Subscribe(t.Context(), channel)
	}
	t.Cleanup(func() { _, _ = pubsub.Close(), client.Close() })
	_, err := pubsub.ReceiveTimeout(t.Context(), patience)
	must(t, err)
	return pubsub
}

func onBothTopologies(t *testing.T, test func(*testing.T, redisSite, service, *peer)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) redisSite{"single": newSingle, "cluster": newCluster} {
		t.Run(name, func(t *testing.T) {
			site := start(t)
			test(t, site, open(t, site.goURL(longLease)), site.startJava(t, longLease))
		})
	}
}

func TestRedissonsLocksExcludeGoAndAreWokenByIt(t *testing.T) {
	onBothTopologies(t, func(t *testing.T, site redisSite, locks service, jvm *peer) {
		for kind, names := range map[string][]string{
			"mutex":              {"stock:001", "{stock}", "cart:{7}:items", "库存 1"},
			"fair":               {"fair", "fair:{7}"},
			"read":               {"read", "read:{7}"},
			"write":              {"write"},
			"fenced":             {"fenced"},
			"spin":               {"spin"},
			"multi":              {"multi"},
			"non-reentrant":      {"once"},
			"non-reentrant-fair": {"fair-once"},
		} {
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					java := jvm.lock(kind, name)
					held := locks.hold(t, name)
					java.try(t, false)
					site.putToSleep(t, java)
					must(t, held.Release())
					java.awaitEntry(t)

					locks.wantBusy(t, name)
					java.unlock(t)
					must(t, locks.answer(t, name))
				})
			}
		}
	})
}

// Go also polls, so its entry alone shows nothing. That a message on this channel
// makes it try is tested in package redislock.
func TestRedissonsReleaseIsPublishedWhereGoListens(t *testing.T) {
	onBothTopologies(t, func(t *testing.T, site redisSite, locks service, jvm *peer) {
		for name, channel := range map[string]string{
			"stock:001":      "redisson_lock__channel:{stock:001}",
			"{stock}":        "redisson_lock__channel:{stock}",
			"cart:{7}:items": "redisson_lock__channel:cart:{7}:items",
		} {
			t.Run(name, func(t *testing.T) {
				java := jvm.lock("mutex", name)
				java.try(t, true)
				entered := locks.startWaiting(name)
				eventually.True(t, "Go listens", func() bool { return site.listeners(t, channel) == 1 })
				witness := site.overhear(t, channel)
				java.unlock(t)
				received, err := witness.ReceiveTimeout(t.Context(), patience)
				must(t, err)
				if message, ok := received.(*redis.Message); !ok || message.Payload != "0" {
					t.Errorf("the channel carried %v", received)
				}
				must(t, <-entered)
			})
		}
	})
}

func TestRedissonBesideGo(t *testing.T) {
	t.Parallel()
	site := newSingle(t)
	locks, jvm := open(t, site.goURL(longLease)), site.startJava(t, longLease)

	t.Run("a re-entered lock is held until its last unlock", func(t *testing.T) {
		java := jvm.lock("mutex", "nested")
		java.try(t, true)
		java.try(t, true)
		java.unlock(t)
		locks.wantBusy(t, "nested")
		java.unlock(t)
		must(t, locks.answer(t, "nested"))
	})

	t.Run("Java waits out HoldAtLeast, not the lease", func(t *testing.T) {
		const atLeast = 2 * time.Second
		java, began := jvm.lock("mutex", "job"), time.Now()
		held := locks.hold(t, "job", distlock.HoldAtLeast(atLeast))
		site.putToSleep(t, java)
		must(t, held.Release())
		java.awaitEntry(t)
		if took := time.Since(began); took < atLeast {
			t.Errorf("Java entered after %v", took)
		}
	})

	t.Run("what the layout cannot honour is refused, and Java keeps its lock", func(t *testing.T) {
		java := jvm.lock("read", "refused")
		java.try(t, true)
		for name, mode := range map[string]distlock.Option{"Fair": distlock.Fair(), "Shared": distlock.Shared(), "MaxHolders": distlock.MaxHolders(2)} {
			wantError(t, locks.enter("refused", mode), errors.ErrUnsupported, name)
		}
		wantError(t, locks.Break(t.Context(), distlock.Name("refused")), errors.ErrUnsupported, "Redisson")
		java.unlock(t)
		_, err := distlock.Token(locks.hold(t, "refused").Context(), distlock.Name("refused"))
		wantError(t, err, errors.ErrUnsupported, "token")
	})

	t.Run("Status shows Java's holders", func(t *testing.T) {
		for kind, mode := range map[string]string{"mutex": "exclusive", "write": "exclusive", "read": "shared"} {
			jvm.lock(kind, kind).try(t, true)
			status, err := locks.Status(t.Context(), distlock.Name(kind))
			if err != nil || len(status.Holders) != 1 || status.Holders[0].Mode.String() != mode {
				t.Errorf("%s: %+v, %v", kind, status, err)
			}
		}
	})

	// The two limits that docs/from-java.md warns of.
	t.Run("the default layout does not exclude Redisson", func(t *testing.T) {
		open(t, site.url).hold(t, "unshared")
		jvm.lock("mutex", "unshared").try(t, true)
	})
	t.Run("a value of a group is not a name", func(t *testing.T) {
		locks.hold(t, "member")
		jvm.lock("group", "member").try(t, true)
	})
}
