package redislock_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

// deployment is a URL, and the masters behind it.
type deployment struct {
	url     string
	masters []*testserver.Redis
}

func alone(params ...string) func(*testing.T) deployment {
	return func(t *testing.T) deployment {
		server := testserver.NewRedis(t)
		return deployment{testserver.WithParams(server.URL(), append(params, "ttl=8s")...), []*testserver.Redis{server}}
	}
}

func TestServerThatForgetsAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	steady := testserver.FailureTimeout(30 * time.Second)
	deployments := map[string]func(*testing.T) deployment{
		"alone":    alone(),
		"Redisson": alone("compat=redisson"),
		"Sentinel": func(t *testing.T) deployment {
			group := testserver.NewSentinel(t, 1, steady)
			return deployment{testserver.WithParams(group.URL(), "ttl=8s"), group.Nodes[:1]}
		},
		"Cluster": func(t *testing.T) deployment {
			cluster := testserver.NewCluster(t, 0, steady)
			return deployment{testserver.WithParams(cluster.URL(), "ttl=8s"), cluster.Nodes}
		},
	}
	for name, deploy := range deployments {
		for fault, forget := range map[string]func(*testserver.Redis) error{
			"flush": func(server *testserver.Redis) error { return server.Do("flushall").Err() },
			// It loads a snapshot that has the witness, but not the lock.
			"restart": (*testserver.Redis).Restart,
		} {
			t.Run(name+", "+fault, func(t *testing.T) {
				t.Parallel()
				d := deploy(t)
				holder, bystander := open(t, d.url), open(t, d.url)
				for _, master := range d.masters {
					must(t, master.Do("save").Err())
				}
				lock, began := holder.hold(t, job), time.Now()
				for _, master := range d.masters {
					if !isEmpty(master)() {
						must(t, forget(master))
					}
				}
				var claims sync.WaitGroup
				claims.Go(func() { bystander.enterAfter(t, lock) })
				var newcomer *redislock.Backend
				eventually.True(t, "a new process opens", func() bool {
					newcomer, _ = redislock.Open(t.Context(), d.url) // a restarted Cluster is down for a moment
					return newcomer != nil
				})
				adopt(t, newcomer, new(logBuffer)).enterAfter(t, lock)
				// Holders of earlier releases learn of it only when they renew.
				if took := time.Since(began); took < 8*time.Second {
					t.Errorf("a new process was granted the lock after %v, which is less than a lease", took)
				}
				claims.Wait()
			})
		}
	}
}

// The holder's link is slow, so only the newcomer's own caution keeps it out at first.
func TestNewcomerGivesTheOthersTimeToLook(t *testing.T) {
	t.Parallel()
	for fault, forget := range map[string]func(*testserver.Redis) error{
		"flush":         func(server *testserver.Redis) error { return server.Do("flushdb").Err() },
		"empty restart": (*testserver.Redis).Restart,
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			server := testserver.NewRedis(t)
			link := proxy.New(t, server.Addr())
			lock := open(t, link.Route(server.URL()), "ttl=8s").hold(t, job)
			link.DelayReplies(100 * time.Millisecond)
			must(t, forget(server))
			lend(t, redis.NewClient(server.Options()), redislock.TTL(8*time.Second)).enterAfter(t, lock)
		})
	}
}

func TestRestartIsNamedAndTokensRise(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p, off := open(t, server.URL(), "ttl=1h"), open(t, server.URL(), "restart_grace=off", "ttl=1h")
	lock := p.hold(t, job)
	before := tokenOf(t, lock, job)
	must(t, server.Restart())
	eventually.True(t, "the holder is told long before it would renew", func() bool { return errors.Is(context.Cause(lock.Context()), distlock.ErrLost) })
	wantFailure(t, p.enter(job, brief), distlock.ErrUnavailable, "has restarted")
	wantFailure(t, p.Ping(t.Context()), distlock.ErrUnavailable, "has restarted")
	if after := tokenOf(t, off.hold(t, job), job); after <= before {
		t.Errorf("the token went from %d to %d", before, after)
	}
}

func TestOnlyAServerThatHasJustStartedDelaysAFirstUse(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	must(t, open(t, server.URL()).enter(job, distlock.Wait(0))) // Open has waited
	wantFailure(t, open(t, server.URL(), "restart_grace=always", "ttl=1h").enter(job, brief), distlock.ErrUnavailable, "only just started")

	eventually.True(t, "the server is surely settled, by an uptime in whole seconds", func() bool {
		about, _ := server.Info("server")
		uptime, _ := strconv.Atoi(about["uptime_in_seconds"])
		return uptime >= 4
	})

	// Instances that start together must not take each other for survivors of a flush.
	var starts sync.WaitGroup
	for i := range 8 {
		starts.Go(func() {
			p := lend(t, redis.NewClient(server.Options()), redislock.Namespace("new"), redislock.TTL(time.Hour))
			if err := p.enter(distlock.Name(fmt.Sprint(i)), distlock.Wait(0)); err != nil && strings.Contains(err.Error(), "forgotten") {
				t.Error(err)
			}
			must(t, p.enter(job))
		})
	}
	starts.Wait()
}

// fillCache writes expiring keys until the server has evicted n more.
func fillCache(t *testing.T, server *testserver.Redis, n int) {
	t.Helper()
	evicted := func() (count int) {
		stats, err := server.Info("stats")
		must(t, err)
		_, _ = fmt.Sscan(stats["evicted_keys"], &count)
		return count
	}
	rdb, value := admin(t, server), strings.Repeat("x", 8<<10)
	for goal := evicted() + n; evicted() < goal; {
		_, err := rdb.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
			for range 50 {
				pipe.Set(t.Context(), "cache:"+rand.Text(), value, time.Hour)
			}
			return nil
		})
		if !redis.IsOOMError(err) { // the pipeline's own buffer can leave no room
			must(t, err)
		}
	}
}

func TestLockingGoesOnWhileVolatileKeysAreEvicted(t *testing.T) {
	t.Parallel()
	// volatile-ttl picks the keys that expire first, which locks would be.
	server := testserver.NewRedis(t, testserver.Config("maxmemory 6mb", "maxmemory-policy volatile-ttl"))
	a, b := open(t, server.URL(), "ttl=1m"), open(t, server.URL(), "ttl=1m")
	keys := make([]distlock.Key, 100)
	for i := range keys {
		keys[i] = distlock.Name(fmt.Sprint(i))
	}
	lock := a.hold(t, distlock.All(keys...))
	must(t, a.enter(job, distlock.HoldAtLeast(time.Minute)))
	fillCache(t, server, 3000)
	for _, key := range slices.Concat(keys, []distlock.Key{job}) {
		wantFailure(t, b.enter(key, distlock.Wait(0)), distlock.ErrBusy, "")
	}
	must(t, lock.Release())
	must(t, open(t, server.URL()).enter(distlock.All(keys...), distlock.Wait(0)))
}

func TestLocksWithNoExpiryEndAndAreSweptAway(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.Config("maxmemory-policy volatile-lru"))
	dead, p := open(t, server.URL(), "ttl=2s"), open(t, server.URL())
	for i := range 1500 {
		must(t, dead.enter(distlock.Name(fmt.Sprint(i)), distlock.HoldAtLeast(time.Second)))
	}
	dead.hold(t, distlock.All(job, distlock.Name("never used again")))
	must(t, dead.backend.Close())
	lock := p.hold(t, job)
	eventually.True(t, "only the held lock is left", func() bool {
		keys, _ := keysOn(server, "*")
		return len(keys) == 1
	})
	must(t, lock.Release())
}

func TestShortLivedProcessesSweepToo(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.Config("maxmemory-policy volatile-lru"))
	dead := open(t, server.URL(), "ttl=1s")
	dead.hold(t, job)
	must(t, dead.backend.Close())
	eventually.True(t, "the dead holder's lock is gone", func() bool {
		defer open(t, server.URL()).backend.Close()
		time.Sleep(200 * time.Millisecond)
		return isEmpty(server)()
	})
}

func TestSharedHolderOutlivesAnExpiryFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.Config("maxmemory-policy volatile-lru"))
	must(t, server.Do("set", "distlock:witness{0}:sweeper", "").Err()) // a sweep would mend it too, on so few keys
	lock := open(t, server.URL(), "ttl=1h").hold(t, job, distlock.Shared())
	must(t, server.Do("pexpire", "distlock:{job}", time.Hour.Milliseconds()).Err())
	eventually.True(t, "the expiry is gone again", func() bool { return server.Do("pttl", "distlock:{job}").Val() == int64(-1) })
	must(t, lock.Release())
}

func TestHeldLocksFollowAChangeOfPolicy(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0)
	p := open(t, cluster.URL(), "ttl=1h")
	lock := p.hold(t, job)
	master := cluster.Nodes[holderOf(cluster)]
	for _, policy := range []string{"volatile-lru", "noeviction"} {
		must(t, master.Do("config", "set", "maxmemory-policy", policy).Err())
		eventually.True(t, "the lock is stored to suit "+policy, func() bool {
			return (master.Do("pttl", "distlock:{job}").Val() == int64(-1)) == (policy == "volatile-lru")
		})
		if policy == "volatile-lru" {
			must(t, p.Do(t.Context(), distlock.Each("kept", 1, 2, 3, 4, 5, 6, 7, 8), func(context.Context) error { return nil }, distlock.HoldAtLeast(4*time.Second)))
			for i := range 8 {
				must(t, p.enter(distlock.Name(fmt.Sprint(i)), distlock.Once(6*time.Second)))
			}
		}
	}
	must(t, lock.Release())
	eventually.True(t, "the locks and records that had no expiry have gone", isEmpty(master))
}

func TestNothingIsGrantedWhileLocksCanBeEvicted(t *testing.T) {
	t.Parallel()
	for policy, compat := range map[string][]string{"allkeys-random": nil, "volatile-ttl": {"compat=redisson"}} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			server := testserver.NewRedis(t, testserver.Config("maxmemory 6mb", "maxmemory-policy "+policy))
			url := testserver.WithParams(server.URL(), append(compat, "ttl=5s")...)
			a, b := open(t, url), open(t, url)
			lock := a.hold(t, job, distlock.Wait(0))
			for server.Do("exists", "job", "distlock:{job}").Val() != int64(0) {
				fillCache(t, server, 1)
			}
			wantFailure(t, b.enter(job, distlock.Wait(0)), distlock.ErrUnavailable, "")
			eventually.True(t, "the cause is named", func() bool {
				fillCache(t, server, 1)
				err := b.enter(job, distlock.Wait(0))
				wantFailure(t, err, distlock.ErrUnavailable, "")
				return strings.Contains(err.Error(), "is evicting keys")
			})
			must(t, server.Do("config", "set", "maxmemory", "0").Err())
			b.enterAfter(t, lock)
		})
	}
}

func TestServerThatCannotEvictIsNotAskedAboutIt(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p := open(t, server.URL())
	const calls = 1000
	for range calls {
		must(t, p.enter(job))
	}
	if asked := callsOf(t, server, "info") + callsOf(t, server, "zadd") + callsOf(t, server, "scan"); asked > calls/2 {
		t.Errorf("%d calls cost %d commands that only eviction needs", calls, asked)
	}
}

func TestWitnessWhoseSlotMovesStillCatchesAFlush(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0)
	p := open(t, cluster.URL(), "ttl=1h")
	const first = "distlock:witness{0}"
	at := slices.IndexFunc(cluster.Nodes, func(node *testserver.Redis) bool { return node.Do("exists", first).Val() == int64(1) })
	source, target := cluster.Nodes[at], cluster.Nodes[(at+1)%3]
	finish := migrate(t, cluster, source, target, first)
	var keys []distlock.Key
	for i := range 20 {
		keys = append(keys, distlock.Name(fmt.Sprint(i)))
	}
	must(t, p.enter(distlock.All(keys...))) // a pause would last an hour
	finish()
	eventually.True(t, "the target uses the name that newcomers will", func() bool {
		about, _ := target.Info("server")
		stored, _ := target.Do("get", first).Text()
		return strings.Contains(stored, about["run_id"])
	})
	must(t, p.enter(distlock.All(keys...)))
	must(t, source.Do("flushall").Err())
	wantFailure(t, p.enter(distlock.All(keys...), distlock.Wait(2*time.Second)), distlock.ErrUnavailable, "flushed")
}

// migrate moves a key to target, and leaves its slot migrating until finish is called.
func migrate(t *testing.T, cluster *testserver.Cluster, source, target *testserver.Redis, key string) (finish func()) {
	t.Helper()
	slot, targetID := source.Do("cluster", "keyslot", key).Val(), target.Do("cluster", "myid").Val()
	must(t, target.Do("cluster", "setslot", slot, "importing", source.Do("cluster", "myid").Val()).Err())
	must(t, source.Do("cluster", "setslot", slot, "migrating", targetID).Err())
	host, port, _ := net.SplitHostPort(target.Addr())
	must(t, source.Do("migrate", host, port, "", 0, 5000, "keys", key).Err())
	return func() {
		for _, node := range append([]*testserver.Redis{target}, cluster.Nodes...) {
			must(t, node.Do("cluster", "setslot", slot, "node", targetID).Err())
		}
	}
}

func TestInspectingWritesNothingAndWaitsForNothing(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	backend, err := redislock.Open(t.Context(), server.URL(), redislock.InspectOnly())
	must(t, err)
	operator := adopt(t, backend, new(logBuffer))
	_, err = operator.List(t.Context(), "")
	must(t, err)
	wantFailure(t, operator.enter(job), distlock.ErrRefused, "InspectOnly")
	if keys := server.Do("dbsize").Val(); keys != int64(0) {
		t.Errorf("looking left %v keys", keys)
	}
	lock := open(t, server.URL()).hold(t, job)
	must(t, operator.Break(t.Context(), job))
	<-lock.Context().Done()
}
