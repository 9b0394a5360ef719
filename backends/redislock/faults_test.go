package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

var job = distlock.Name("job")

// awaitRenewal returns once job's expiry has moved on.
func awaitRenewal(t *testing.T, server *testserver.Redis) {
	t.Helper()
	expiry := func() int64 { at, _ := server.Do("pexpiretime", "distlock:{job}").Int64(); return at }
	first := expiry()
	eventually(t, "a renewal", func() bool { return expiry() > first+500 })
}

func TestNobodyNoticesFlushedScripts(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p, flush := open(t, server.URL(), "ttl=4s"), func() { must(t, server.Do("script", "flush").Err()) }
	flush()
	lock := p.hold(t, job, distlock.Wait(0))
	flush()
	awaitRenewal(t, server)
	flush()
	if must(t, lock.Release()); !isEmpty(server)() || p.log.count("failed") > 0 {
		t.Error("the release or a renewal failed")
	}
}

func TestDeniedCommandsWorkOrAreNamed(t *testing.T) {
	t.Parallel()
	for rules, warning := range map[string]string{
		"~* &* +@all -wait":       "does not allow WAIT",
		"~* &* +@all -info":       "does not allow INFO",
		"~* resetchannels +@all":  "waiters poll",
		"~* &* +@all -@pubsub":    "waiters poll",
		"~* &* +@all -@dangerous": "does not allow INFO",
	} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			url := testserver.NewReplicated(t, 1, testserver.User("locks", secret, rules)).URL()
			a, b := open(t, url), open(t, url)
			handOver(t, a, b)
			handOver(t, b, a)
			eventually(t, "one warning", func() bool { return a.log.count(warning) == 1 })
		})
	}
	for rules, missing := range map[string]string{
		"~* &* +@all -eval":    "eval",
		"~* &* +@all -evalsha": "evalsha",
		"~* &* +@all -time":    "time",
		"~* &* +@all -set":     "command",
		"~other:* &* +@all":    "keys",
	} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			backend, err := redislock.Open(t.Context(), testserver.NewRedis(t, testserver.User("locks", secret, rules)).URL())
			if err == nil {
				err = adopt(t, backend, new(logBuffer)).enter(job, distlock.Wait(distlock.Forever))
			}
			if err == nil || errors.Is(err, distlock.ErrBusy) || !strings.Contains(err.Error(), missing) {
				t.Errorf("got %v, want it to name %q", err, missing)
			}
		})
	}
	t.Run("WAIT with replicas=1", func(t *testing.T) {
		t.Parallel()
		url := testserver.NewReplicated(t, 1, testserver.User("locks", secret, "~* &* +@all -wait")).URL()
		wantFailure(t, open(t, url, "replicas=1").enter(job), distlock.ErrUnavailable, "needs the WAIT command")
	})
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	const rules = "~distlock:* &distlock:* +eval +evalsha +time +info +wait +ping +select +subscribe +publish +scan +type +get +mget +set +del +exists +pttl +pexpire +pexpireat +@sortedset"
	servers := testserver.NewReplicated(t, 1, testserver.User("locks", secret, rules))
	a, b := open(t, servers.URL()), open(t, servers.URL())
	handOver(t, a, b)
	must(t, a.enter(job, distlock.HoldAtLeast(time.Hour)))
	if keys, err := b.List(t.Context(), ""); err != nil || len(keys) != 1 {
		t.Errorf("got %v, %v", keys, err)
	}
	must(t, b.Break(t.Context(), job))
	if denials, _ := servers.Master.Do("acl", "log").Slice(); a.log.count("WARN") > 0 || strings.Contains(fmt.Sprint(denials), "lua") {
		t.Errorf("something was denied: %v", denials)
	}
}

func TestFullServerStillRenewsAndReleases(t *testing.T) {
	t.Parallel()
	for _, waiters := range []int{0, 1} {
		server := testserver.NewRedis(t)
		p := open(t, server.URL(), "ttl=4s")
		lock := p.hold(t, job)
		if waiters > 0 { // a queue is stored in another form than a lone holder
			wantFailure(t, open(t, server.URL()).enter(job, distlock.Wait(100*time.Millisecond)), distlock.ErrBusy, "")
		}
		must(t, server.Do("config", "set", "maxmemory", "1").Err())
		wantFailure(t, p.enter(distlock.Name("new"), distlock.Wait(0)), distlock.ErrUnavailable, "OOM")
		awaitRenewal(t, server)
		if must(t, lock.Release()); !isEmpty(server)() {
			t.Error("the lock is still stored")
		}
	}
}

func TestEvictionPolicyIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]int{"maxmemory-policy volatile-lru": 1, "maxmemory-policy noeviction": 0} {
		p := open(t, testserver.NewRedis(t, testserver.Config("maxmemory 64mb", config)).URL())
		if must(t, p.enter(job)); p.log.count("may evict") != want {
			t.Errorf("%s gave %d warnings", config, p.log.count("may evict"))
		}
	}
}

func TestClaimThatLandsAfterItsCleanUpLeavesNothing(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := open(t, link.Route(server.URL()), "ttl=1h")
	must(t, p.enter(job))
	link.Stall()
	must(t, p.enter(job)) // on a second connection, once the first has timed out
	calls := callsOf(t, server, "evalsha")
	link.Heal()
	if calls < 4 {
		t.Fatalf("only %d calls ran", calls)
	}
	time.Sleep(300 * time.Millisecond) // for the stalled request to land
	if !isEmpty(server)() {
		t.Error("the stalled claim took the lock")
	}
}

func TestGhostOfAReleasedLockIsRemovedByItsOwner(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	lock := open(t, server.URL(), "ttl=1h").hold(t, job)
	stored := server.Do("get", "distlock:{job}").Val()
	must(t, lock.Release())
	must(t, server.Do("set", "distlock:{job}", stored, "ex", 3600).Err()) // as a failover can undo a release
	must(t, open(t, server.URL()).enter(job))
}

func TestSaturatedLentPoolCostsNoHeldLock(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	lock := lend(t, client, redislock.TTL(4*time.Second)).hold(t, job)

	var hogs sync.WaitGroup
	size := client.Options().PoolSize
	for range 2 * size {
		hogs.Go(func() { _ = client.BLPop(t.Context(), 0, "never").Err() })
	}
	defer hogs.Wait()
	defer client.Close()
	eventually(t, "the pool is taken", func() bool {
		stats := client.PoolStats()
		return int(stats.TotalConns) >= size && stats.IdleConns == 0
	})
	late := lend(t, client)
	wantFailure(t, late.enter(distlock.Name("other"), distlock.Wait(0)), distlock.ErrUnavailable, "")
	must(t, late.backend.Close())
	for range 5 {
		awaitRenewal(t, server)
	}
	must(t, lock.Release())
}

func TestLentClientWithoutTimeoutsCannotHangACaller(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := lend(t, redis.NewClient(&redis.Options{Addr: link.Addr(), ReadTimeout: -1, WriteTimeout: -1}))
	must(t, p.enter(job))
	link.Stall()
	must(t, p.enter(job))
	link.BlackHole()
	wantFailure(t, p.enter(job, distlock.Wait(0)), distlock.ErrUnavailable, "")
	must(t, p.backend.Close())
}

func TestSlotMigrationUnderLoadAdmitsOneHolder(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0)
	slot := cluster.Nodes[0].Do("cluster", "keyslot", "distlock:{job}").Val()
	var inside, entries atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()

	lock := open(t, cluster.URL(), "ttl=4s").hold(t, job)
	from := 0
	for isEmpty(cluster.Nodes[from])() {
		from++
	}
	for hop := range 4 {
		source, target := cluster.Nodes[(from+hop)%3], cluster.Nodes[(from+hop+1)%3]
		targetID := target.Do("cluster", "myid").Val()
		must(t, target.Do("cluster", "setslot", slot, "importing", source.Do("cluster", "myid").Val()).Err())
		must(t, source.Do("cluster", "setslot", slot, "migrating", targetID).Err())
		step := func() {
			before := entries.Load()
			eventually(t, "callers get in", func() bool { return entries.Load() > before+20 })
		}
		if hop == 0 {
			// The lone holder must survive a waiter, its move and renewals on both sides.
			step = func() {
				if err := open(t, cluster.URL()).enter(job, distlock.Wait(1500*time.Millisecond)); err == nil {
					t.Fatal("a second holder entered")
				}
			}
		}
		step()
		host, port, _ := strings.Cut(target.Addr(), ":")
		must(t, source.Do("migrate", host, port, "", 0, 5000, "keys", "distlock:{job}").Err())
		step()
		for _, node := range []*testserver.Redis{target, source, cluster.Nodes[(from+hop+2)%3]} {
			must(t, node.Do("cluster", "setslot", slot, "node", targetID).Err())
		}
		if step(); hop > 0 {
			continue
		}
		must(t, lock.Release())
		for range 3 {
			p := open(t, cluster.URL())
			callers.Go(func() {
				for ctx.Err() == nil {
					if err := p.Do(context.Background(), job, func(context.Context) error {
						defer inside.Add(-1)
						if entries.Add(1); inside.Add(1) > 1 {
							return errors.New("two holders")
						}
						time.Sleep(time.Millisecond)
						return nil
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
}

func TestUncontendedCallsCostTwoRequestsAndNoWait(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := open(t, link.Route(server.URL()))
	eventually(t, "the subscription", func() bool { return callsOf(t, server, "subscribe") > 0 })
	link.DelayReplies(20 * time.Millisecond)
	must(t, p.enter(job))
	if calls := callsOf(t, server, "evalsha"); calls > 3 { // a first subscription checks holders again
		t.Errorf("one key cost %d requests", calls)
	}
	cart := make([]int, 50)
	for i := range cart {
		cart[i] = i
	}
	must(t, p.enter(distlock.Each("stock", cart...)))
	if calls, waits := callsOf(t, server, "evalsha"), callsOf(t, server, "wait"); calls > 3+10 || waits > 0 {
		t.Errorf("50 more keys made it %d requests, and %d WAITs", calls, waits)
	}
}

func TestBacklogOfFairWaitersKeepsItsPlaces(t *testing.T) {
	t.Parallel()
	const backlog = 600
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	slow, late := open(t, link.Route(server.URL())), open(t, server.URL())
	gate := late.hold(t, job)
	var callers sync.WaitGroup
	for range backlog - 1 {
		callers.Go(func() { _ = slow.enter(job, distlock.Fair(), distlock.Wait(distlock.Forever)) })
	}
	last := slow.queue(t, job, backlog, distlock.Fair(), distlock.Wait(distlock.Forever))
	var overtaken int
	callers.Go(func() {
		_ = late.Do(context.Background(), job, func(ctx context.Context) error {
			time.Sleep(time.Second) // for any who were dropped to queue again
			status, err := late.Status(ctx, job)
			overtaken = status.Waiting
			return err
		}, distlock.Fair(), distlock.Wait(distlock.Forever))
	})
	eventually(t, "the latecomer is queued", func() bool { s, _ := late.Status(t.Context(), job); return s.Waiting == backlog+1 })
	link.DelayReplies(2 * time.Millisecond) // the backlog now takes longer than a silent waiter lives
	must(t, gate.Release())
	must(t, <-last)
	if callers.Wait(); overtaken > 0 {
		t.Errorf("the latecomer entered ahead of %d waiters", overtaken)
	}
}

func TestClaimsAbandonedDuringAnOutageAreNeverSent(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := open(t, link.Route(server.URL()))
	link.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	var callers sync.WaitGroup
	for i := range 3000 {
		callers.Go(func() { _, _ = p.Acquire(ctx, distlock.Name(fmt.Sprint(i))) })
	}
	callers.Wait()
	link.Heal()
	if must(t, p.enter(job)); callsOf(t, server, "set") > 1000 { // those in flight may be sent again
		t.Errorf("%d claims were sent for callers who had gone", callsOf(t, server, "set"))
	}
}
