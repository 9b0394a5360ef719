package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

var job = distlock.Name("job")

// awaitRenewal returns once job's expiry has moved on.
func awaitRenewal(t *testing.T, server *testserver.Redis) {
	t.Helper()
	expiry := func() int64 {
		const script = "local now = redis.call('TIME') return now[1] * 1000 + now[2] / 1000 + redis.call('PTTL', KEYS[1])"
		at, _ := server.Do("eval", script, 1, "distlock:{job}").Int64()
		return at
	}
	first := expiry()
	eventually.True(t, "a renewal", func() bool { return expiry() > first+500 })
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

func TestClaimThatLandsAfterItsCleanUpLeavesNothing(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := open(t, link.Route(server.URL()), "ttl=1h")
	must(t, p.enter(job))
	must(t, server.Do("config", "resetstat").Err())
	link.Stall()
	must(t, p.enter(job)) // on a second connection, once the first has timed out
	// The claim's clean-up comes first, or it would hide what the claim did.
	eventually.True(t, "a claim, a release and the clean-up", func() bool { return callsOf(t, server, "evalsha") >= 3 })
	calls := callsOf(t, server, "evalsha")
	link.Heal()
	eventually.True(t, "the stalled claim lands", func() bool { return callsOf(t, server, "evalsha") > calls })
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

func TestSaturatedLentPoolHoldsUpNoLock(t *testing.T) {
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
	eventually.True(t, "the pool is taken", func() bool {
		stats := client.PoolStats()
		return int(stats.TotalConns) >= size && stats.IdleConns == 0
	})
	must(t, lend(t, client).enter(distlock.Name("other")))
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
	from := holderOf(cluster)
	for hop := range 4 {
		source, target := cluster.Nodes[(from+hop)%3], cluster.Nodes[(from+hop+1)%3]
		targetID := target.Do("cluster", "myid").Val()
		must(t, target.Do("cluster", "setslot", slot, "importing", source.Do("cluster", "myid").Val()).Err())
		must(t, source.Do("cluster", "setslot", slot, "migrating", targetID).Err())
		step := func() {
			before := entries.Load()
			eventually.True(t, "callers get in", func() bool { return entries.Load() > before+20 })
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

func TestHolderFollowsItsLockToAnIPv6Node(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0, testserver.Config("bind 127.0.0.1 ::1"), testserver.FailureTimeout(patience))
	for _, node := range cluster.Nodes {
		must(t, node.Do("config", "set", "cluster-announce-ip", "::1").Err())
	}
	eventually.True(t, "every node knows the others by IPv6", func() bool {
		return !slices.ContainsFunc(cluster.Nodes, func(node *testserver.Redis) bool {
			return strings.Contains(fmt.Sprint(node.Do("cluster", "slots").Val()), "127.0.0.1")
		})
	})
	lock := open(t, cluster.URL(), "ttl=4s").hold(t, job)
	at := holderOf(cluster)
	target := cluster.Nodes[(at+1)%3]
	migrate(t, cluster, cluster.Nodes[at], target, "distlock:{job}")
	if err := cluster.Nodes[at].Do("get", "distlock:{job}").Err(); !strings.Contains(fmt.Sprint(err), " ::1:") {
		t.Fatalf("the redirection is %v", err)
	}
	eventually.True(t, "renewals for more than a lease", func() bool { return callsOf(t, target, "asking") > 5 })
	must(t, lock.Release())
}

func TestUncontendedCallsCostTwoRequestsAndNoWait(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	p := open(t, link.Route(server.URL()))
	eventually.True(t, "the subscriptions", func() bool { return callsOf(t, server, "subscribe") >= 2 })
	must(t, server.Do("config", "resetstat").Err())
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
	eventually.True(t, "the latecomer is queued", func() bool { s, _ := late.Status(t.Context(), job); return s.Waiting == backlog+1 })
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
