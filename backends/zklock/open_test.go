package zklock

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/internal/storeurl"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func openError(t *testing.T, url string, opts ...Option) error {
	t.Helper()
	b, err := Open(t.Context(), url, nil, opts...)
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
	wantError(t, openError(t, "zk://"+web.Listener.Addr().String()), "not ZooKeeper's")
}

func TestOpenOnASilentServerEnds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	link.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := Open(ctx, link.Route(s.url("ttl=1h")), nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a deadline, got %v", err)
	}
	if err := openError(t, link.Route(s.url("ttl=1s"))); !errors.Is(err, errSilent) {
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

	link.Cut()
	eventually(t, "the connection breaks", func() bool { return !b.isUp() })
	link.Heal()
	eventually(t, "it comes back", b.isUp)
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

	wantError(t, openError(t, "zks://"+server.Addr()), "certificate")
	wantError(t, openError(t, "zk://"+server.Addr()), "zks://")
	wantError(t, openError(t, "zks://"+server.PlainAddr()), "TLS")
	wantError(t, openError(t, server.URL(), TLS(new(tls.Config))), "not both")
}
