package redislock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

const jobRecord = "distlock:{job}:once"

func anHour() distlock.Option { return distlock.Once(time.Hour) }

// succeedOnce has a succeed, and b then find that it has.
func succeedOnce(t *testing.T, a, b process, key distlock.Key) {
	t.Helper()
	if err := a.enter(key, anHour()); !errors.Is(err, distlock.ErrNotRecorded) { // a busy machine may confirm it late
		must(t, err)
	}
	wantFailure(t, b.enter(key, anHour()), distlock.ErrDuplicate, "")
}

func TestRecordIsStoredAsDocumented(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p := open(t, server.URL())
	succeedOnce(t, p, p, job)
	value, _ := server.Do("get", jobRecord).Text()
	left, _ := server.Do("pttl", jobRecord).Int64()
	if len(value) != len("1234567890123456"+"3600000") || left < 3500_000 || left > 3600_000 {
		t.Errorf("the record is %q, and expires in %d ms", value, left)
	}

	must(t, server.Do("set", jobRecord, "somebody else's").Err())
	wantFailure(t, p.enter(job, anHour()), distlock.ErrRefused, "something other than a record")

	must(t, server.Do("config", "resetstat").Err())
	must(t, p.enter(job))
	if reads := callsOf(t, server, "exists") + callsOf(t, server, "pexpire"); reads > 0 {
		t.Errorf("a call without Once cost %d more commands", reads)
	}

	err := open(t, server.URL(), asRedisson).enter(job, anHour())
	wantFailure(t, err, errors.ErrUnsupported, "Redisson's layout cannot remember a success")
}

func TestFullServerStillRecords(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p := open(t, server.URL())
	must(t, p.Do(t.Context(), job, func(context.Context) error {
		return server.Do("config", "set", "maxmemory", "1").Err()
	}, anHour()))
	wantFailure(t, p.enter(job, anHour()), distlock.ErrDuplicate, "")
}

func TestRecordSurvivesVolatileEviction(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p := open(t, server.URL())
	succeedOnce(t, p, p, job)
	must(t, server.Do("config", "set", "maxmemory", "8mb").Err())
	must(t, server.Do("config", "set", "maxmemory-policy", "volatile-ttl").Err())
	eventually.True(t, "the sweeper has taken away the older record's expiry", func() bool {
		return server.Do("pttl", jobRecord).Val() == int64(-1)
	})
	newer := distlock.Name("newer")
	succeedOnce(t, p, p, newer)
	for i := range 20 { // these expire later, so a record with an expiry would go first
		must(t, server.Do("set", i, strings.Repeat("x", 1<<19), "ex", 86400).Err())
	}
	if stats, _ := server.Info("stats"); stats["evicted_keys"] == "0" {
		t.Fatal("nothing was evicted")
	}
	for _, key := range []distlock.Key{job, newer} {
		wantFailure(t, p.enter(key, anHour()), distlock.ErrDuplicate, "")
	}
}

func TestRecordCountsOnlyOnceReplicasHaveIt(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1)
	p := open(t, servers.URL())
	awaitAcks(t, servers.Master, 1)
	err := p.Do(t.Context(), job, func(context.Context) error {
		servers.Replicas[0].Pause()
		return nil
	}, anHour())
	servers.Replicas[0].Resume()
	wantFailure(t, err, distlock.ErrNotRecorded, "")
	eventually.True(t, "the replica has it", func() bool { return servers.Replicas[0].Do("exists", jobRecord).Val() == int64(1) })
}

func TestOnceWorksWhileItsSlotMigrates(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0, testserver.FailureTimeout(patience))
	a, b := open(t, cluster.URL()), open(t, cluster.URL())
	var finish func()
	must(t, a.Do(t.Context(), job, func(context.Context) error { // the lock moves under its holder
		at := holderOf(cluster)
		finish = migrate(t, cluster, cluster.Nodes[at], cluster.Nodes[(at+1)%3], "distlock:{job}")
		wantFailure(t, b.enter(job, anHour(), distlock.Wait(0)), distlock.ErrBusy, "")
		return nil
	}, anHour()))
	wantFailure(t, b.enter(job, anHour()), distlock.ErrDuplicate, "")
	must(t, b.Break(t.Context(), job))
	succeedOnce(t, b, a, job)
	finish()

	// Now the record stays behind, and new locks go to the other node.
	eventually.True(t, "only the record is left", func() bool {
		keys, _ := keysOn(cluster.Nodes[holderOf(cluster)], "*")
		return len(keys) == 1
	})
	at := holderOf(cluster)
	lock := a.hold(t, job)
	migrate(t, cluster, cluster.Nodes[at], cluster.Nodes[(at+1)%3], "distlock:{job}")
	must(t, lock.Release())
	wantFailure(t, a.enter(job, anHour()), distlock.ErrDuplicate, "")
}
