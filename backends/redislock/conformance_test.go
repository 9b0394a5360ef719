package redislock_test

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func TestConformance(t *testing.T) {
	// A busy machine must not pass for a dead master.
	steady := testserver.FailureTimeout(30 * time.Second)

	t.Run("Alone", func(t *testing.T) {
		t.Parallel()
		server := testserver.NewRedis(t)
		conform(t, server.URL(), server)
	})
	t.Run("Evicting", func(t *testing.T) {
		t.Parallel()
		server := testserver.NewRedis(t, testserver.Config("maxmemory 64mb", "maxmemory-policy volatile-lru"))
		conform(t, server.URL(), server)
	})
	t.Run("Replicated", func(t *testing.T) {
		t.Parallel()
		group := testserver.NewReplicated(t, 1)
		conform(t, group.URL(), group.Nodes()...)
	})
	t.Run("Sentinel", func(t *testing.T) {
		t.Parallel()
		group := testserver.NewSentinel(t, 1, steady)
		conform(t, group.URL(), group.Nodes...)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testserver.NewCluster(t, 0, steady)
		conform(t, cluster.URL(), cluster.Nodes...)
	})
}

// conform runs the suite with a namespace for each store, and with network
// faults where there is just one server.
func conform(t *testing.T, url string, servers ...*testserver.Redis) {
	backendtest.Run(t, backendtest.Harness{NewStore: func(t *testing.T) backendtest.Store {
		namespace := rand.Text()
		open := func(url string, lease time.Duration) (driver.Backend, error) {
			url = testserver.WithParams(url, "namespace="+namespace, "ttl="+lease.String())
			return redislock.Open(t.Context(), url, redislock.Logger(slog.New(slog.DiscardHandler)))
		}
		store := backendtest.Store{
			Open: func(lease time.Duration) (driver.Backend, error) { return open(url, lease) },
			Leftovers: func() (keys []string, err error) {
				for _, server := range servers {
					found, err := keysOn(server, "*"+namespace+"*")
					if err != nil {
						return nil, err
					}
					keys = append(keys, found...)
				}
				return keys, nil
			},
		}
		if len(servers) == 1 {
			store.OpenFaulty = func(lease time.Duration) (driver.Backend, backendtest.Link, error) {
				link := proxy.New(t, servers[0].Addr())
				backend, err := open(link.Route(url), lease)
				return backend, link, err
			}
		}
		return store
	}})
}
