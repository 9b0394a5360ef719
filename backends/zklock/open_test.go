package zklock

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/storeurl"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func openError(t *testing.T, url string, opts ...Option) error {
	t.Helper()
	b, err := Open(t.Context(), url, opts...)
	if err == nil {
		must(t, b.Close())
	}
	return err
}

func TestOpenSaysWhyNoServerAnswers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	link.Cut()
	err := openError(t, link.Route(s.url()))
	if wantError(t, err, link.Addr()); errors.Is(err, storeurl.ErrBad) {
		t.Errorf("%v blames the URL", err)
	}
	open(t, "zk://"+link.Addr()+","+s.server.Addr()+s.root) // one good host is enough

	web := httptest.NewUnstartedServer(nil)
	web.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
		}
	}
	web.Start()
	defer web.Close()
	wantError(t, openError(t, "zk://"+web.Listener.Addr().String()), "not ZooKeeper's client port")
}

func TestOpenSuspectsAPortThatWaitsForAnotherProtocol(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	wantError(t, openError(t, "zk://"+silent.Addr().String()+"?ttl=1s"), "not ZooKeeper's client port")
}

func TestOpenSuspectsMaxClientCnxns(t *testing.T) {
	t.Parallel()
	server := testserver.NewZooKeeper(t, testserver.Config("maxClientCnxns=2"))
	for range 2 {
		_, _, err := site{t: t, server: server}.client().Exists("/")
		must(t, err)
	}
	wantError(t, openError(t, server.URL()), "maxClientCnxns")
}

func TestOpenSaysThatAQuorumIsMissing(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t, testserver.Config("syncLimit=10"))
	ensemble.Nodes[1].Kill()
	ensemble.Nodes[2].Kill()
	eventually.True(t, "the last server stops serving", func() bool {
		_, err := ensemble.Nodes[0].Mode()
		return err != nil
	})
	wantError(t, openError(t, ensemble.Nodes[0].URL()), "no quorum")
}

func TestLookingWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	conn := s.client()
	s.makeNodes(conn, s.root)
	for _, root := range []string{s.root, s.root + "/typo/deeper"} {
		b := open(t, s.server.URLAt(root))
		status, err := b.Status(t.Context(), "job")
		must(t, err)
		locks, err := b.List(t.Context(), "")
		must(t, err)
		must(t, b.Break(t.Context(), "job"))
		must(t, b.Close())
		// The count of changes to the children would show even a node that came and went.
		if _, stat, err := conn.Get(s.root); err != nil || stat.Cversion != 0 || len(locks)+len(status.Holders) > 0 {
			t.Errorf("looking at %s gave %+v and %q, and left %+v, %v", root, status, locks, stat, err)
		}
	}
}

func TestRightsOnTheRootAloneAreEnough(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	admin, shop := s.client(), zk.DigestACL(zk.PermAll, "shop", "hunter2")
	must(t, admin.AddAuth("digest", []byte("admin:secret")))
	url := func(root string) string { return "zk://shop:hunter2@" + s.server.Addr() + s.root + root }
	_, err := admin.Multi(
		&zk.CreateRequest{Path: s.root, Acl: zk.AuthACL(zk.PermAll)},
		&zk.CreateRequest{Path: s.root + "/shop", Acl: shop},
		&zk.CreateRequest{Path: s.root + "/no-delete", Acl: zk.WorldACL(zk.PermAll &^ zk.PermDelete)})
	must(t, err)
	for _, root := range []string{"/shop", "/shop/not/yet"} {
		b := open(t, url(root))
		keep(t, b, "job", 1, time.Hour)
		if locks, err := b.List(t.Context(), ""); err != nil || len(locks) != 1 {
			t.Errorf("List gives %q, %v", locks, err)
		}
	}
	for _, root := range []string{"", "/other", "/other/deeper", "/no-delete"} {
		if err := openError(t, url(root)); !errors.Is(err, driver.ErrRefused) {
			t.Errorf("for %q got %v, want a refusal", root, err)
		}
	}
}

func TestOpenOnASilentServerEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	link.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := Open(ctx, link.Route(s.url("ttl=1h"))); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a deadline, got %v", err)
	}
	if err := openError(t, link.Route(s.url("ttl=1s"))); !errors.Is(err, zksession.ErrSilent) {
		t.Errorf("with no deadline, got %v", err)
	}
}

func TestLeaseIsTheTimeoutThatTheServerGave(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	if lease := claim(t, open(t, s.url("ttl=1h")), "job", 1).expect("granted").grant.Lease; lease.TTL != 30*time.Second {
		t.Errorf("got %v, want the server's maximum", lease.TTL)
	}
}

func TestDigestKeepsStrangersOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	b := open(t, "zk://shop:hunter2@"+link.Addr()+s.root)
	holder := hold(t, b, "job", 1)

	stranger := s.client()
	_, setErr := stranger.Set(holder.path(), nil, -1)
	_, createErr := stranger.Create(s.root+"/job/lock-", nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll))
	for _, err := range []error{stranger.Delete(holder.path(), -1), setErr, createErr} {
		if !errors.Is(err, zk.ErrNoAuth) {
			t.Errorf("a stranger got %v", err)
		}
	}
	for _, user := range []string{"shop:hunter3@", ""} {
		err := openError(t, "zk://"+user+s.server.Addr()+s.root)
		if wantError(t, err, "password is wrong"); strings.Contains(err.Error(), "hunter") {
			t.Errorf("%v quotes the password", err)
		}
	}

	onlooker := s.open(InspectOnly())
	if locks, err := onlooker.List(t.Context(), ""); err != nil || len(locks) != 1 {
		t.Errorf("a stranger who only looks got %q, %v", locks, err)
	}
	if err := onlooker.Break(t.Context(), "job"); !errors.Is(err, driver.ErrRefused) {
		t.Errorf("a stranger's Break got %v", err)
	}
	claim(t, onlooker, "other", 1).expectError("failed", errInspectOnly)

	link.Cut()
	eventually.True(t, "the connection breaks", func() bool { return !b.isUp() })
	link.Heal()
	eventually.True(t, "it comes back", b.isUp)
	holder.release()
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server := testserver.NewZooKeeper(t, testserver.TLS())
	byURL := open(t, server.URL())
	byCode := open(t, "zk://"+server.Addr(), TLS(server.Certs().ClientConfig()))
	holder, next := hold(t, byURL, "job", 1), wait(t, byCode, "job", 1)
	holder.release()
	next.expect("granted")

	wantError(t, openError(t, "zks://"+server.Addr()), "certificate is not trusted")
	wantError(t, openError(t, "zks://"+server.Addr()+"?tls_ca="+server.Certs().CAFile), "client certificate")
	wantError(t, openError(t, "zk://"+server.Addr()), "use zks://")
	wantError(t, openError(t, "zks://"+server.PlainAddr()), "use zk://")
	wantError(t, openError(t, server.URL(), TLS(new(tls.Config))), "not both")
}

func TestLoggerHearsOfABrokenConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	lines := make(lineWriter, 8)
	b, err := Open(t.Context(), link.Route(s.url()), nil, Logger(slog.New(slog.NewTextHandler(lines, nil))))
	must(t, err)
	defer b.Close()
	link.Cut()
	if line := receive(t, "a warning", lines); !strings.Contains(line, "the connection to ZooKeeper broke") {
		t.Errorf("got %s", line)
	}
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}
