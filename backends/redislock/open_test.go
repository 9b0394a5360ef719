package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func ExampleNew() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	backend := redislock.New(rdb, redislock.Namespace("shop"))
	defer backend.Close()

	err := distlock.New(backend).Do(context.Background(), distlock.Name("job"), func(context.Context) error { return nil })
	log.Print(err)
}

func ExampleOpen() {
	_, err := redislock.Open(context.Background(), "redis+sentinel://s1,s2,s3")
	fmt.Println(err)
	// Output: distlock: bad backend URL: it needs the parameter master_name
}

const secret = "s3cr3t/p@ss"

// handOver shows that two instances exclude and wake each other.
func handOver(t *testing.T, a, b process) {
	t.Helper()
	key := distlock.Name("hand-over")
	lock := a.hold(t, key)
	waiter := b.queue(t, key, 1)
	must(t, lock.Release())
	must(t, <-waiter)
}

func TestEveryTopologyWorksWithTLSAndAnACLUser(t *testing.T) {
	t.Parallel()
	secured := []testserver.Option{testserver.TLS(), testserver.User("locks", secret, "~distlock:* resetchannels &distlock:* +@all")}
	for name, url := range map[string]func(*testing.T) string{
		"single":   func(t *testing.T) string { return testserver.NewRedis(t, secured...).URL() },
		"sentinel": func(t *testing.T) string { return testserver.NewSentinel(t, 1, secured...).URL() },
		"cluster":  func(t *testing.T) string { return testserver.NewCluster(t, 0, secured...).URL() },
		"socket": func(t *testing.T) string {
			return testserver.NewRedis(t, testserver.UnixSocket(), testserver.Password(secret)).URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			a, b := open(t, url, "pool_size=1"), open(t, url)
			if handOver(t, a, b); a.log.count("does not allow") > 0 {
				t.Error("something was denied")
			}
		})
	}
}

func TestLentClientsWorkAndStayOpen(t *testing.T) {
	t.Parallel()
	sentinel, cluster := testserver.NewSentinel(t, 1), testserver.NewCluster(t, 0)
	for url, client := range map[string]redis.UniversalClient{
		sentinel.URL(): redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Sentinels[0].Addr()}}),
		cluster.URL():  redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr()}}),
	} {
		lent := lend(t, client)
		handOver(t, open(t, url), lent)
		must(t, lent.backend.Close())
		must(t, client.Set(t.Context(), "still", "open", 0).Err())
	}
}

func TestClientsThatMoveKeysAreRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, "not a *redis.Ring") {
			t.Errorf("got panic %q", got)
		}
	}()
	redislock.New(ring)
}

func TestDatabasesAndNamespacesAreApart(t *testing.T) {
	t.Parallel()
	server, key := testserver.NewRedis(t), distlock.Name("job")
	for _, url := range []string{server.URL(), server.URL() + "/3", server.URL() + "?namespace=shop"} {
		open(t, url).hold(t, key, distlock.Wait(0))
	}
	if err := open(t, " REDIS://"+server.Addr()+"/0?Namespace= shop&TTL=1 M").enter(key, distlock.Wait(0)); !errors.Is(err, distlock.ErrBusy) {
		t.Errorf("another spelling of the URL got %v", err)
	}
}

func TestKeysSpreadOverAClustersMasters(t *testing.T) {
	t.Parallel()
	cluster := testserver.NewCluster(t, 0)
	keys := make([]distlock.Key, 90)
	for i := range keys {
		keys[i] = distlock.Name(fmt.Sprint("{same}", i))
	}
	open(t, cluster.URL()).hold(t, distlock.All(keys...))
	for _, node := range cluster.Nodes {
		ours, err := keysOn(node, "distlock:{*")
		if all, _ := keysOn(node, "*"); err != nil || len(ours) < 10 || len(all) != len(ours) {
			t.Errorf("a master has %d of 90 locks under the namespace, and %d keys (%v)", len(ours), len(all), err)
		}
	}
}

func TestOpenNamesTheCauseAndNeverThePassword(t *testing.T) {
	t.Parallel()
	single, cluster, sentinel := testserver.NewRedis(t, testserver.Password("right")), testserver.NewCluster(t, 0), testserver.NewSentinel(t, 1)
	secure, dead := testserver.NewRedis(t, testserver.TLS()), testserver.NewRedis(t)
	dead.Kill()
	for url, cause := range map[string]string{
		"redis://:s3cr3t@" + single.Addr():                                       "WRONGPASS",
		"redis://" + single.Addr():                                               "NOAUTH",
		"redis://:right@" + single.Addr() + "/99":                                "out of range",
		"redis+cluster://:right@" + single.Addr():                                "cluster support disabled",
		"redis://" + cluster.Nodes[0].Addr():                                     "use redis+cluster://",
		"redis://" + sentinel.Sentinels[0].Addr():                                "use redis+sentinel://",
		"redis://" + sentinel.Nodes[1].Addr():                                    "is a replica",
		"redis+sentinel://" + sentinel.Sentinels[0].Addr() + "?master_name=nope": `no master named "nope"`,
		"rediss://" + secure.Addr():                                              "certificate",
		"redis://:s3cr3t@" + dead.Addr():                                         "connection refused",
		"redis://:s3cr3t@a,b":                                                    "several hosts",
		"redis://:s3cr3t@":                                                       "no host",
		"redis://:s3cr3t/x@a":                                                    "%2F",
		"redis://:s3cr3t@a/zero":                                                 "database number",
		"redis://:s3cr3t@a?pool_sise=3":                                          "pool_sise",
		"redis://:s3cr3t@a?ttl=30":                                               "its unit",
		"redis://:s3cr3t@a?ttl=30us":                                             "must be from 100ms",
		"redis://:s3cr3t@a?replicas=-1":                                          "negative",
		"redis://:s3cr3t@a?replicas=all":                                         "not a number",
		"redis://:s3cr3t@a?restart_grace=never":                                  "auto, always or off",
		"redis://:s3cr3t@a?namespace={x}":                                        "1 to 64",
		"redis://:s3cr3t@a?info=no":                                              "required or optional",
		"redis://:s3cr3t@a?compat=jedis":                                         "not redisson",
		"redis://:s3cr3t@a?tls_ca=ca.pem":                                        "does not use TLS",
		"rediss://:s3cr3t@a?tls_ca=missing.pem":                                  "missing.pem",
		"redis+cluster://:s3cr3t@a/2":                                            "only database 0",
		"redis+sentinel://:s3cr3t@a":                                             "master_name",
		"redis+sentinel://:s3cr3t@a?master_name=m&replica_only=true":             "need the master",
		"redis+ring://:s3cr3t@a":                                                 "unknown scheme",
		"unix://:s3cr3t@run/redis.sock":                                          "absolute",
	} {
		_, err := redislock.Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: got %v, want %q", url, err, cause)
		}
	}
}

func TestOpenOnASilentServerEndsWithItsContext(t *testing.T) {
	t.Parallel()
	link := proxy.New(t, testserver.NewRedis(t).Addr())
	link.BlackHole()
	for _, url := range []string{"redis://%s", "redis+cluster://%s", "redis+sentinel://%s?master_name=m"} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(50*time.Millisecond, cancel)
		began := time.Now()
		_, err := redislock.Open(ctx, fmt.Sprintf(url, link.Addr()))
		// Left to itself, a request times out after 2 s.
		if took := time.Since(began); !errors.Is(err, context.Canceled) || took > 1900*time.Millisecond {
			t.Errorf("%s: got %v after %v", url, err, took)
		}
	}
}

func TestOpenOutlastsOneSlowAnswer(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	server.Pause()
	defer time.AfterFunc(2500*time.Millisecond, server.Resume).Stop() // a request gets 1 s
	open(t, testserver.WithParams(server.URL(), "ttl=4s"))
}

// Only the race detector can fail this test.
func TestLentClientsFirstConnectionsDoNotRace(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	link := proxy.New(t, server.Addr())
	link.DelayReplies(5 * time.Millisecond) // so that the handshakes overlap
	for range 20 {
		p := lend(t, redis.NewClient(&redis.Options{Addr: link.Addr()}))
		must(t, p.enter(job))
		must(t, p.backend.Close())
	}
}

// A slow resolver would hold up each new connection, for long enough to cost waiters their
// places. The test is not parallel, since it replaces the process's resolver.
func TestAnAddressThatIsNotDialledIsNeverLookedUp(t *testing.T) {
	group := testserver.NewSentinel(t, 1)
	var lookups atomic.Int32
	usual := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = usual })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		lookups.Add(1)
		return nil, errors.New("no name server")
	}}

	if err := open(t, group.URL()).Ping(t.Context()); err != nil {
		t.Error(err)
	}
	if n := lookups.Load(); n > 0 {
		t.Errorf("%d questions to a name server, though every server has an IP address", n)
	}
}
