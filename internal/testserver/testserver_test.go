package testserver_test

import (
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMissingProgramIsNamed(t *testing.T) {
	t.Setenv("DISTLOCK_REDIS_SERVER", "no-such-redis")
	_, err := testserver.StartRedis()
	if !errors.Is(err, testserver.ErrNotInstalled) || !strings.Contains(err.Error(), "no-such-redis") {
		t.Fatalf("got %v", err)
	}
}

func TestRedisURLsLogIn(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]testserver.Option{
		"plain":    nil,
		"password": {testserver.Password("p@ss /word")},
		"user":     {testserver.User("shop", "s3cret", "~* +@all")},
		"socket":   {testserver.UnixSocket(), testserver.Password("s3cret")},
	} {
		t.Run(name, func(t *testing.T) {
			options, err := redis.ParseURL(testserver.NewRedis(t, opts...).URL())
			check(t, err)
			client := redis.NewClient(options)
			defer client.Close()
			check(t, client.Set(t.Context(), "k", 1, 0).Err())
		})
	}
}

func TestRestartedRedisIsEmptyAtItsAddress(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.TLS())
	check(t, server.Do("SET", "k", 1).Err())
	server.Kill()
	if server.Do("PING").Err() == nil {
		t.Fatal("a killed server answered")
	}
	check(t, server.Restart())
	if err := server.Do("GET", "k").Err(); !errors.Is(err, redis.Nil) {
		t.Fatalf("GET after a restart: %v", err)
	}
}

func TestPausedReplicaAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	group := testserver.NewReplicated(t, 1)
	client := redis.NewClient(group.Master.Options())
	defer client.Close()
	group.Replicas[0].Pause()
	check(t, client.Set(t.Context(), "k", 1, 0).Err())
	if acks := client.Wait(t.Context(), 1, 200*time.Millisecond).Val(); acks != 0 {
		t.Fatalf("%d acknowledgements", acks)
	}
	group.Replicas[0].Resume()
	check(t, group.Master.AwaitReplicas(1))
}

func TestSentinelReplacesItsMaster(t *testing.T) {
	t.Parallel()
	group := testserver.NewSentinel(t, 1, testserver.TLS(), testserver.Password("s3cret"))
	master, err := group.Failover()
	check(t, err)
	if master != group.Nodes[1] {
		t.Fatal("the replica was not promoted")
	}
}

func TestClusterReplacesItsMasters(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 1)
	heir, err := cluster.Failover(cluster.Nodes[0])
	check(t, err)
	check(t, cluster.AwaitHealthy())
	cluster.Nodes[1].Kill()
	masters, err := cluster.Masters()
	check(t, err)
	if !slices.Equal(masters, []*testserver.Redis{heir, cluster.Nodes[4], cluster.Nodes[2]}) {
		t.Fatal("the replicas were not promoted")
	}
}

func TestZooKeeperSpeaksTLS(t *testing.T) {
	t.Parallel()
	server := testserver.NewZooKeeper(t, testserver.TLS())
	conn, err := tls.Dial("tcp", server.Addr(), server.Certs().ClientConfig())
	check(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "ruok")
	check(t, err)
	if answer, err := io.ReadAll(conn); string(answer) != "imok" {
		t.Fatalf("got %q, %v; log:\n%s", answer, err, server.Log())
	}
	if nodes, err := server.NodeCount(); nodes == 0 {
		t.Fatalf("no nodes: %v", err)
	}
}

func TestFollowerCutFromItsLeaderStopsServing(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t, testserver.ProxiedQuorum())
	leader, err := ensemble.Leader()
	check(t, err)
	followers, err := ensemble.Followers()
	check(t, err)
	link := ensemble.Link(followers[0], leader)
	link.Cut()
	for deadline := time.Now().Add(30 * time.Second); err == nil; _, err = followers[0].Mode() {
		if time.Now().After(deadline) {
			t.Fatal("the follower still serves")
		}
		time.Sleep(20 * time.Millisecond)
	}
	link.Heal()
	check(t, ensemble.AwaitHealthy())
}
