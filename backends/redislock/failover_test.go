package redislock_test

import (
	"context"
	"errors"
	"net"
	"strconv"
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
)

var brief = distlock.Wait(500 * time.Millisecond)

func TestGrantThatNoReplicaHasIsUndone(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 2)
	a, b := open(t, servers.URL(), "ttl=1h"), open(t, servers.URL(), "ttl=1h")
	held := a.hold(t, distlock.Name("held"))
	servers.Replicas[0].Pause() // one of two is enough, since it may be the one promoted
	for range 4 {
		wantFailure(t, a.enter(job, brief), distlock.ErrUnavailable, "of 2 replicas acknowledged")
	}
	must(t, held.Release())
	eventually.True(t, "nothing is left, though the replica is still stalled", isEmpty(servers.Master))
	servers.Replicas[0].Resume()
	must(t, b.enter(job))
}

func TestUnacknowledgedRenewalDoesNotExtendAHold(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	lock := open(t, servers.URL(), "ttl=2s", "replicas=1").hold(t, job)
	servers.Replicas[0].Pause()
	<-lock.Context().Done()
	wantFailure(t, lock.Release(), distlock.ErrLost, "could not be renewed")
}

func TestGrantsResumeWithoutADeadReplica(t *testing.T) {
	t.Parallel()
	fixed, watched := testserver.NewReplicated(t, 1), testserver.NewSentinel(t, 1)
	for replica, c := range map[*testserver.Redis]struct {
		url    string
		window time.Duration
	}{fixed.Replicas[0]: {fixed.URL(), 15 * time.Second}, watched.Nodes[1]: {watched.URL(), 5 * time.Second}} {
		t.Run(c.window.String(), func(t *testing.T) {
			t.Parallel()
			p, began := open(t, c.url), time.Now()
			replica.Kill()
			if must(t, p.enter(job)); time.Since(began) < c.window {
				t.Errorf("a grant went unacknowledged after only %v", time.Since(began))
			}
			eventually.True(t, "a warning", func() bool { return p.log.count("no longer wait") == 1 })
		})
	}
}

func TestMasterCutFromItsSentinelsGrantsNothing(t *testing.T) {
	t.Parallel()
	servers := testserver.NewSentinel(t, 1)
	p := open(t, "redis+sentinel://"+servers.Sentinels[0].Addr()+"?master_name=main")
	servers.Sentinels[1].Kill()
	servers.Sentinels[2].Kill()
	servers.Nodes[1].Kill()
	wantFailure(t, p.enter(job, distlock.Wait(9*time.Second)), distlock.ErrUnavailable, "replicas acknowledged")
	must(t, servers.Sentinels[1].Restart())
	must(t, p.enter(job))
}

func TestReplacedMasterGrantsNothingWhileItTakesWrites(t *testing.T) {
	t.Parallel()
	servers := testserver.NewSentinel(t, 1)
	old := servers.Nodes[0]
	stale, unsafe := open(t, old.URL()), open(t, old.URL(), "replicas=0")
	_, err := servers.Failover()
	must(t, err)
	for _, sentinel := range servers.Sentinels {
		sentinel.Pause() // or they would demote it, at a time that the test does not control
	}
	if errors.Is(unsafe.enter(job, brief), distlock.ErrUnavailable) {
		t.Fatal("the old master was demoted too soon for the test")
	}
	wantFailure(t, stale.enter(job, distlock.Wait(3*time.Second)), distlock.ErrUnavailable, "0 of 1 replicas")
}

// survive holds a lock across a failover, and shows that it is still exclusive.
func survive(t *testing.T, url string, failover func()) {
	t.Helper()
	a, b := open(t, url, "ttl=1m"), open(t, url, "ttl=1m")
	lock := a.hold(t, job)
	before := tokenOf(t, lock, job)
	var after int64
	waiter := make(chan error, 1)
	go func() {
		waiter <- b.Do(context.Background(), job, func(ctx context.Context) (err error) {
			if lock.Context().Err() == nil {
				return errors.New("two holders")
			}
			after, err = distlock.Token(ctx, job)
			return err
		}, distlock.Wait(2*patience))
	}()
	failover()
	for _, p := range []process{a, b} {
		eventually.True(t, "the new master has the lock", func() bool { return errors.Is(p.enter(job, distlock.Fair(), brief), distlock.ErrBusy) })
	}
	must(t, lock.Release())
	if must(t, <-waiter); after <= before || a.log.count("lock was lost") > 0 {
		t.Errorf("the token went from %d to %d, with %d losses", before, after, a.log.count("lock was lost"))
	}
}

func TestHolderLivesThroughAFailover(t *testing.T) {
	t.Parallel()
	for _, planned := range []bool{true, false} {
		name := map[bool]string{true: "planned", false: "killed"}[planned]
		t.Run("Sentinel, "+name, func(t *testing.T) {
			t.Parallel()
			servers := testserver.NewSentinel(t, 2)
			survive(t, servers.URL(), func() {
				if planned {
					_, err := servers.Failover()
					must(t, err)
				} else {
					servers.Nodes[0].Kill()
				}
			})
		})
		t.Run("Cluster, "+name, func(t *testing.T) {
			t.Parallel()
			servers := testserver.NewCluster(t, 1)
			survive(t, servers.URL(), func() {
				for _, master := range servers.Nodes[:3] {
					switch {
					case isEmpty(master)():
					case planned:
						_, err := servers.Failover(master)
						must(t, err)
					default:
						master.Kill()
					}
				}
			})
		})
	}
}

// behindName returns a client whose address can be moved, as a DNS name can.
func behindName(first *testserver.Redis) (client *redis.Client, moveTo func(*testserver.Redis)) {
	var target atomic.Pointer[testserver.Redis]
	target.Store(first)
	return redis.NewClient(&redis.Options{Addr: first.Addr(), Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, target.Load().Addr())
	}}), target.Store
}

func TestAddressThatMovesToAStrangerAdmitsNobodyForOneLease(t *testing.T) {
	t.Parallel()
	old, stranger := testserver.NewRedis(t), testserver.NewRedis(t)
	client, moveTo := behindName(old)
	p := lend(t, client, redislock.TTL(3*time.Second))
	must(t, p.enter(job))
	time.Sleep(5 * time.Second) // the stranger has now been up for more than a lease
	cutOff := open(t, old.URL(), "ttl=3s").hold(t, job)
	old.Kill()
	moveTo(stranger)
	p.hold(t, job)
	wantFailure(t, distlock.Check(cutOff.Context()), distlock.ErrLost, "")
}

func TestHolderFollowsAnAddressAwayFromADemotedMaster(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	client, moveTo := behindName(servers.Master)
	p := lend(t, client, redislock.TTL(time.Hour))
	lock := p.hold(t, job)
	host, port, _ := strings.Cut(servers.Replicas[0].Addr(), ":")
	must(t, servers.Replicas[0].Do("replicaof", "no", "one").Err())
	must(t, servers.Master.Do("replicaof", host, port).Err())
	moveTo(servers.Replicas[0])
	must(t, p.enter(distlock.Name("other")))
	must(t, lock.Release())
}

func TestDeadClusterMasterFailsOnlyItsOwnLocks(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0, testserver.Config("cluster-require-full-coverage no"))
	p := open(t, cluster.URL())
	var live, dead []distlock.Key
	for i := range 30 {
		key := distlock.Name(strconv.Itoa(i))
		lock := p.hold(t, key)
		if isEmpty(cluster.Nodes[0])() {
			live = append(live, key)
		} else {
			dead = append(dead, key)
		}
		must(t, lock.Release())
	}
	cluster.Nodes[0].Kill()
	eventually.True(t, "the Cluster marks the master as failed", func() bool {
		nodes, _ := cluster.Nodes[1].Do("cluster", "nodes").Text()
		return strings.Contains(nodes, "master,fail ")
	})
	wantFailure(t, p.enter(dead[0], distlock.Wait(time.Second)), distlock.ErrUnavailable, "") // which reloads the map of slots
	var callers sync.WaitGroup
	for i, key := range append(live, dead...) {
		callers.Go(func() {
			for range 50 {
				if err := p.enter(key, distlock.Wait(0)); i < len(live) && err != nil && strings.Contains(err.Error(), "not online") {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	must(t, p.enter(distlock.All(live...)))
}

func TestAddressThatMovesBackAdmitsNobodyForOneLease(t *testing.T) {
	t.Parallel()
	first, second := testserver.NewRedis(t), testserver.NewRedis(t)
	client, moveTo := behindName(first)
	p := lend(t, client, redislock.TTL(3*time.Second))
	must(t, p.enter(job))
	moveTo(second)
	eventually.True(t, "the Backend follows", func() bool {
		must(t, first.Do("client", "kill", "type", "normal").Err())
		return p.enter(job) == nil && callsOf(t, second, "mget") > 0
	})
	cutOff := open(t, second.URL(), "ttl=3s").hold(t, job)
	second.Kill()
	moveTo(first)
	p.hold(t, job)
	wantFailure(t, distlock.Check(cutOff.Context()), distlock.ErrLost, "")
}

func TestClusterHeirHasExactlyItsMastersGrace(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 1, testserver.FailureTimeout(30*time.Second))
	p := open(t, cluster.URL(), "ttl=1h")
	lock := p.hold(t, job)
	first := cluster.Nodes[holderOf(cluster)]
	must(t, lock.Release())
	failOver := func(master *testserver.Redis) *testserver.Redis {
		must(t, cluster.AwaitHealthy())
		awaitAcks(t, master, 1)
		heir, err := cluster.Failover(master)
		must(t, err)
		return heir
	}

	// A rolling upgrade loses nothing, and so waits for nothing.
	second := failOver(first)
	must(t, p.enter(job))
	must(t, first.Restart())
	failOver(second)
	must(t, p.enter(job))

	inGrace := func() bool {
		err := p.enter(job, brief)
		if err == nil {
			t.Fatal("a lock was granted within a lease of the restart")
		}
		return strings.Contains(err.Error(), "has restarted")
	}
	must(t, first.Restart())
	eventually.True(t, "the restart is seen", inGrace)
	must(t, cluster.AwaitHealthy())
	awaitAcks(t, first, 1)
	must(t, second.Do("cluster", "failover", "takeover").Err()) // the masters would not vote again so soon
	first.Kill()
	eventually.True(t, "the heir is reached", inGrace)
}
