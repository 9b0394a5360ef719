package redislock_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func follow(t *testing.T, replica *testserver.Redis, addr string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	must(t, replica.Do("replicaof", host, port).Err())
}

func TestEveryBackendFollowsAnAddressThatLeavesItsMasterUp(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	link := proxy.New(t, servers.Master.Addr())
	url := testserver.WithParams(link.Route(servers.URL()), "ttl=1m")
	holder, bystander := open(t, url), open(t, url)
	lock := holder.hold(t, job)
	must(t, bystander.enter(distlock.Name("warm")))

	must(t, servers.Replicas[0].Do("replicaof", "no", "one").Err())
	link.MoveTo(servers.Replicas[0].Addr())
	newcomer := open(t, url)
	wantFailure(t, newcomer.enter(job, brief), distlock.ErrBusy, "")
	other := distlock.Name("other")
	newcomer.hold(t, other)
	eventually.True(t, "the bystander finds the new master's lock", func() bool {
		err := bystander.enter(other, brief)
		if err == nil {
			t.Fatal("the old master granted a lock")
		}
		return errors.Is(err, distlock.ErrBusy)
	})
	eventually.True(t, "the holder looks at the new master", func() bool {
		status, _ := holder.Status(t.Context(), other)
		return len(status.Holders) == 1
	})
	must(t, lock.Release())
	must(t, newcomer.enter(job))
}

func TestAddressThatMovesToAStrangerTellsTheHolderFirst(t *testing.T) {
	t.Parallel()
	old, stranger := testserver.NewRedis(t), testserver.NewRedis(t)
	link := proxy.New(t, old.Addr())
	url := testserver.WithParams(link.Route(old.URL()), "ttl=6s")
	lock, bystander := open(t, url).hold(t, job), open(t, url)
	link.MoveTo(stranger.Addr())
	bystander.enterAfter(t, lock)
}

func TestMasterWhoseReplicaWasPromotedNeverGrantsAgain(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	earlier := open(t, servers.URL())
	must(t, earlier.backend.Close())
	must(t, servers.Replicas[0].Do("replicaof", "no", "one").Err())

	// It has never seen the replica, and being alone, it does not wait for the window.
	newcomer := open(t, servers.URL())
	wantFailure(t, newcomer.enter(job, distlock.Wait(3*time.Second)), distlock.ErrUnavailable, "has become a master")
	servers.Replicas[0].Kill()
	must(t, newcomer.enter(job))
}

func TestLentFailoverClientDoesNotGiveUpOnAReplicaOutOfReach(t *testing.T) {
	t.Parallel()
	servers := testserver.NewSentinel(t, 1)
	options := &redis.FailoverOptions{MasterName: testserver.MasterName, SentinelAddrs: []string{servers.Sentinels[0].Addr()}}
	blind := lend(t, redis.NewFailoverClient(options))
	must(t, blind.enter(job))
	servers.Nodes[1].Pause()
	must(t, servers.Nodes[0].Do("client", "kill", "type", "replica").Err())
	eventually.True(t, "the cause is named", func() bool {
		err := blind.enter(job, brief)
		wantFailure(t, err, distlock.ErrUnavailable, "")
		return strings.Contains(err.Error(), "the option Sentinels")
	})
	must(t, lend(t, redis.NewFailoverClient(options), redislock.Sentinels(options)).enter(job))
}

// slowToLoad returns a master whose data takes a replica 10 s to load, once loadSlowly
// has been called. A loading server answers after every 2 MB.
func slowToLoad(t *testing.T) *testserver.Redis {
	t.Helper()
	master := testserver.NewRedis(t, testserver.Config("repl-diskless-sync-delay 0", "rdbcompression no"))
	must(t, master.Do("eval", "for i = 1, 200 do redis.call('SET', 'data' .. i, string.rep('x', 2e5)) end return 1", 0).Err())
	return master
}

func loadSlowly(t *testing.T, replica, master *testserver.Redis) {
	t.Helper()
	must(t, replica.Do("config", "set", "key-load-delay", "50000").Err())
	follow(t, replica, master.Addr())
}

func TestNewReplicaDoesNotStandInForAPromotedOne(t *testing.T) {
	t.Parallel()
	master, promoted, joiner := slowToLoad(t), testserver.NewRedis(t), testserver.NewRedis(t)
	follow(t, promoted, master.Addr())
	p := open(t, master.URL())
	awaitAcks(t, master, 1)
	loadSlowly(t, joiner, master)
	eventually.True(t, "the joiner is connected", func() bool {
		replication, _ := master.Info("replication")
		return replication["connected_slaves"] == "2"
	})
	must(t, promoted.Do("replicaof", "no", "one").Err())
	wantFailure(t, p.enter(job, distlock.Wait(4*time.Second)), distlock.ErrUnavailable, "")
	awaitAcks(t, master, 2)
	wantFailure(t, p.enter(job, distlock.Wait(2*time.Second)), distlock.ErrUnavailable, "")
}

func TestProcessThatStartsDuringAFailoverPausesNobodyForALease(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	link := proxy.New(t, servers.Master.Addr())
	url := testserver.WithParams(link.Route(servers.URL()), "ttl=1h")
	earlier := open(t, url)
	must(t, servers.Replicas[0].Do("replicaof", "no", "one").Err())
	newcomer := open(t, url)
	link.MoveTo(servers.Replicas[0].Addr())
	must(t, newcomer.enter(job))
	must(t, earlier.enter(job))
}

func TestReplicaThatLoadsSlowlyPausesNothing(t *testing.T) {
	t.Parallel()
	master, replica := slowToLoad(t), testserver.NewRedis(t)
	p := open(t, master.URL(), "ttl=8s")
	lock := p.hold(t, job)
	isLoading := func() bool {
		persistence, _ := replica.Info("persistence")
		return persistence["loading"] == "1"
	}
	grantsWhileItLoads := func() {
		eventually.True(t, "the replica loads", isLoading)
		for range 4 {
			must(t, p.enter(distlock.Name("other"), distlock.Wait(3*time.Second)))
			time.Sleep(500 * time.Millisecond)
		}
		if !isLoading() {
			t.Fatal("the replica finished too soon for the test")
		}
		awaitAcks(t, master, 1)
	}

	loadSlowly(t, replica, master)
	grantsWhileItLoads()

	// A replica that was counted starts again from nothing.
	must(t, replica.Restart())
	must(t, replica.Do("replicaof", "no", "one").Err())
	loadSlowly(t, replica, master)
	grantsWhileItLoads()
	must(t, lock.Release())
}

func TestReplicaThatLagsIsWaitedFor(t *testing.T) {
	t.Parallel()
	master, replica := testserver.NewRedis(t, testserver.Config("repl-diskless-sync-delay 0")), testserver.NewRedis(t)
	link := proxy.New(t, master.Addr())
	follow(t, replica, link.Addr())
	p := open(t, master.URL(), "ttl=8s")
	awaitAcks(t, master, 1)
	lock := p.hold(t, job)
	link.DelayReplies(400 * time.Millisecond)
	for until := time.Now().Add(9 * time.Second); time.Now().Before(until); { // past a whole lease
		must(t, p.Do(t.Context(), distlock.Name("other"), func(context.Context) error {
			if replica.Do("exists", "distlock:{other}").Val() != int64(1) {
				return errors.New("the grant did not wait for the replica")
			}
			return nil
		}, distlock.Wait(3*time.Second)))
	}
	must(t, lock.Release())
}

func TestPromotedReplicaThatLacksGrantsWaitsOneLease(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	link := proxy.New(t, servers.Master.Addr())
	url := testserver.WithParams(link.Route(servers.URL()), "ttl=1h")
	p := open(t, url)
	stale := servers.Replicas[0]
	silent := proxy.New(t, servers.Master.Addr())
	silent.BlackHole()
	follow(t, stale, silent.Addr()) // it keeps its data, and hears no more
	lock := p.hold(t, job)
	servers.Master.Kill()
	must(t, stale.Do("replicaof", "no", "one").Err())
	link.MoveTo(stale.Addr())
	<-lock.Context().Done()
	wantFailure(t, p.enter(job, brief), distlock.ErrUnavailable, "been replaced")
}
