package zklock

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
)

// withoutSrvr returns the address of a proxy that carries sessions and hangs up on srvr.
func withoutSrvr(t *testing.T, upstream string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		requests := bufio.NewReader(client)
		if word, err := requests.Peek(len("srvr")); err != nil || string(word) == "srvr" {
			return
		}
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, requests)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func TestOpenWarnsOnceIfSrvrGetsNoAnswer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	url := strings.Replace(s.url("ttl=30s"), s.server.Addr(), withoutSrvr(t, s.server.Addr()), 1)
	var log strings.Builder
	b := open(t, url, Logger(slog.New(slog.NewTextHandler(&log, nil))))
	hold(t, b, "job", 1).release()
	must(t, b.Close())
	if strings.Count(log.String(), "does not answer srvr") != 1 {
		t.Errorf("the log has %q", log.String())
	}
}
