package redislock_test

import (
	"crypto/rand"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func TestConformance(t *testing.T) {
	// A busy machine must not pass for a dead master.
	steady := testserver.FailureTimeout(30 * time.Second)
	// Each suite opens dozens of Backends at once, and more than two would starve each other.
	places := make(chan struct{}, 2)
	run := func(name string, suite func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			places <- struct{}{}
			defer func() { <-places }()
			suite(t)
		})
	}

	run("Alone", func(t *testing.T) {
		server := testserver.NewRedis(t)
		conform(t, server.URL(), server)
	})
	run("Evicting", func(t *testing.T) {
		server := testserver.NewRedis(t, testserver.Config("maxmemory 64mb", "maxmemory-policy volatile-lru"))
		conform(t, server.URL(), server)
	})
	run("Replicated", func(t *testing.T) {
		group := testserver.NewReplicated(t, 1)
		conform(t, group.URL(), group.Nodes()...)
	})
	run("Sentinel", func(t *testing.T) {
		group := testserver.NewSentinel(t, 1, steady)
		conform(t, group.URL(), group.Nodes...)
	})
	run("Cluster", func(t *testing.T) {
		cluster := testserver.NewCluster(t, 0, steady)
		conform(t, cluster.URL(), cluster.Nodes...)
	})
	run("Redisson", func(t *testing.T) {
		conformAsRedisson(t, testserver.NewRedis(t, testserver.Config("databases 256")))
	})
}

// conform runs the suite with a namespace for each store.
func conform(t *testing.T, url string, servers ...*testserver.Redis) {
	backendtest.Run(t, backendtest.Harness{NewStore: func(t *testing.T) backendtest.Store {
		namespace := rand.Text()
		store := storeAt(t, testserver.WithParams(url, "namespace="+namespace), servers...)
		store.Leftovers = func() (keys []string, err error) {
			for _, server := range servers {
				found, err := keysOn(server, "*"+namespace+"*")
				if err != nil {
					return nil, err
				}
				keys = append(keys, found...)
			}
			return keys, nil
		}
		return store
	}})
}

// conformAsRedisson gives each store a database, since that layout has no namespaces.
func conformAsRedisson(t *testing.T, server *testserver.Redis) {
	var databases atomic.Int32
	backendtest.Run(t, backendtest.Harness{NewStore: func(t *testing.T) backendtest.Store {
		options := server.Options()
		options.DB = int(databases.Add(1))
		inspector := redis.NewClient(options)
		t.Cleanup(func() { _ = inspector.Close() })
		store := storeAt(t, testserver.WithParams(server.URL(), asRedisson, "db="+strconv.Itoa(options.DB)), server)
		store.Leftovers = func() ([]string, error) {
			keys, err := inspector.Keys(t.Context(), "*").Result()
			return slices.DeleteFunc(keys, isWitness), err
		}
		return store
	}})
}

// storeAt has network faults where there is just one server.
func storeAt(t *testing.T, url string, servers ...*testserver.Redis) backendtest.Store {
	open := func(url string, lease time.Duration) (driver.Backend, error) {
		url = testserver.WithParams(url, "ttl="+lease.String())
		return redislock.Open(t.Context(), url, redislock.Logger(slog.New(slog.DiscardHandler)))
	}
	store := backendtest.Store{Open: func(lease time.Duration) (driver.Backend, error) { return open(url, lease) }}
	if len(servers) == 1 {
		store.OpenFaulty = func(lease time.Duration) (driver.Backend, backendtest.Link, error) {
			link := proxy.New(t, servers[0].Addr())
			backend, err := open(link.Route(url), lease)
			return backend, link, err
		}
	}
	return store
}
