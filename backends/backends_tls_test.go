package backends_test

import (
	"errors"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/internal/testserver"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type securedTopology interface {
	URL() string
	Certs() *testserver.Certs
}

type restartable interface {
	Kill()
	Restart() error
}

func TestRenewedTLSFilesAreUsedAtTheNextConnection(t *testing.T) {
	t.Parallel()
	const (
		redisTTL     = "4s"  // grants pause this long after each restart
		zooKeeperTTL = "30s" // bounds the handshake too, and a busy JVM's first takes seconds
	)
	for name, test := range map[string]func(*testing.T){
		"single": func(t *testing.T) {
			server := testserver.NewRedis(t, testserver.TLS())
			renewUnder(t, server, redisTTL, server)
		},
		"sentinel": func(t *testing.T) {
			sentinel := testserver.NewSentinel(t, 0, testserver.TLS())
			renewUnder(t, sentinel, redisTTL, slices.Concat(sentinel.Nodes, sentinel.Sentinels)...)
		},
		"cluster": func(t *testing.T) {
			cluster := testserver.NewCluster(t, 0, testserver.TLS())
			renewUnder(t, cluster, redisTTL, cluster.Nodes...)
		},
		"zookeeper": func(t *testing.T) {
			server := testserver.NewZooKeeper(t, testserver.TLS())
			renewUnder(t, server, zooKeeperTTL, server)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// renewUnder moves the servers and one open Backend to a new authority, after which
// neither side accepts what the other had before.
func renewUnder[S restartable](t *testing.T, topology securedTopology, ttl string, servers ...S) {
	own, theirs := t.TempDir(), filepath.Dir(topology.Certs().CAFile)
	deliver := func(names ...string) {
		for _, name := range names {
			text, err := os.ReadFile(filepath.Join(theirs, name))
			check(t, errors.Join(err, os.WriteFile(filepath.Join(own, name), text, 0o600)))
		}
	}
	deliver("ca.pem", "cert.pem", "key.pem")
	address, _, _ := strings.Cut(topology.URL(), "tls_ca=") // the files come last
	files := url.Values{"tls_ca": {own + "/ca.pem"}, "tls_cert": {own + "/cert.pem"}, "tls_key": {own + "/key.pem"}}
	backend, err := backends.Open(t.Context(), address+files.Encode()+"&ttl="+ttl, backends.Logger(slog.New(slog.DiscardHandler)))
	check(t, err)
	defer backend.Close()
	locks := distlock.New(backend)
	reconnect := func(state string) {
		for _, server := range servers {
			server.Kill()
		}
		for _, server := range servers {
			check(t, server.Restart())
		}
		if err := locks.Do(t.Context(), distlock.Name(state), distlock.Check, distlock.Wait(time.Minute)); err != nil {
			t.Fatalf("with %s files: %v", state, err)
		}
	}

	check(t, errors.Join(os.Truncate(own+"/ca.pem", 0), os.Truncate(own+"/key.pem", 100)))
	reconnect("half-written")

	renewed, err := testserver.WriteCerts(theirs)
	check(t, err)
	*topology.Certs() = *renewed
	deliver("ca.pem", "cert.pem", "key.pem")
	reconnect("renewed")
}
