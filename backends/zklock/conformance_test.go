package zklock_test

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

// records is the one node under a root that stays, and that each Backend watches.
const records = "/%records"

func TestConformance(t *testing.T) {
	t.Run("Alone", func(t *testing.T) {
		t.Parallel()
		server := testserver.NewZooKeeper(t)
		conform(t, server.URLAt, server)
	})
	t.Run("Ensemble", func(t *testing.T) {
		t.Parallel()
		ensemble := testserver.NewEnsemble(t)
		conform(t, ensemble.URLAt, ensemble.Nodes...)
	})
}

// conform runs the suite with a root for each store, and with network faults
// where there is just one server.
func conform(t *testing.T, urlAt func(root string) string, servers ...*testserver.ZooKeeper) {
	quiet := slog.New(slog.DiscardHandler)
	inspector, _, err := zk.Connect([]string{servers[0].Addr()}, 30*time.Second, zk.WithLogger(slog.NewLogLogger(quiet.Handler(), 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer inspector.Close()

	backendtest.Run(t, backendtest.Harness{NewStore: func(t *testing.T) backendtest.Store {
		root := "/" + rand.Text()
		open := func(url string, lease time.Duration) (driver.Backend, error) {
			return zklock.Open(t.Context(), testserver.WithParams(url, "ttl="+lease.String()), zklock.Logger(quiet))
		}
		store := backendtest.Store{
			Open: func(lease time.Duration) (driver.Backend, error) { return open(urlAt(root), lease) },
			Leftovers: func() ([]string, error) {
				for _, dir := range []string{root, root + records} {
					nodes, _, err := inspector.Children(dir)
					nodes = slices.DeleteFunc(nodes, func(name string) bool { return "/"+name == records })
					if err != nil && !errors.Is(err, zk.ErrNoNode) || len(nodes) > 0 {
						return nodes, err
					}
				}
				return watchesUnder(root, servers)
			},
		}
		if len(servers) == 1 {
			store.OpenFaulty = func(lease time.Duration) (driver.Backend, backendtest.Link, error) {
				link := proxy.New(t, servers[0].Addr())
				backend, err := open(link.Route(urlAt(root)), lease)
				return backend, link, err
			}
		}
		return store
	}})
}

func watchesUnder(root string, servers []*testserver.ZooKeeper) (watches []string, err error) {
	for _, server := range servers {
		paths, err := server.Command("wchp")
		if err != nil {
			return nil, err
		}
		for path := range strings.Lines(paths) {
			if strings.HasPrefix(path, root) && path != root+records+"\n" {
				watches = append(watches, "a watch on "+path)
			}
		}
	}
	return watches, nil
}
