package proxy_test

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/distlock/distlock/internal/testserver/proxy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// connect returns a proxy and the two ends of a connection through it.
func connect(t *testing.T) (link *proxy.Proxy, client, server net.Conn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	link = proxy.New(t, listener.Addr().String())
	client = must(net.Dial("tcp", link.Addr()))
	server = must(listener.Accept())
	t.Cleanup(func() { _ = errors.Join(client.Close(), server.Close(), listener.Close()) })
	return link, client, server
}

// expect reads a byte, and wants that to end in want.
func expect(t *testing.T, conn net.Conn, want error) {
	t.Helper()
	wait := 30 * time.Second
	if errors.Is(want, os.ErrDeadlineExceeded) {
		wait = 100 * time.Millisecond
	}
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		t.Fatalf("read: got %v, want %v", err, want)
	}
}

func send(conn net.Conn) { must(conn.Write([]byte{1})) }

func TestDelayedRequestOutlivesItsSender(t *testing.T) {
	link, client, server := connect(t)
	link.DelayRequests(time.Hour)
	send(client)
	_ = client.Close()
	expect(t, server, os.ErrDeadlineExceeded)
	link.Heal()
	expect(t, server, nil)
}

func TestStalledRequestArrivesAtHeal(t *testing.T) {
	link, client, server := connect(t)
	send(client)
	expect(t, server, nil)
	link.Stall()
	send(client)
	expect(t, server, os.ErrDeadlineExceeded)
	link.Heal()
	expect(t, server, nil)
}

func TestDroppedReplyEndsItsConnectionAtHeal(t *testing.T) {
	link, client, server := connect(t)
	link.DropReplies()
	send(server)
	send(client)
	expect(t, server, nil)
	expect(t, client, os.ErrDeadlineExceeded)
	link.Heal()
	_ = server.Close()
	expect(t, client, io.EOF)
}

func TestBlackHoleHidesAClose(t *testing.T) {
	link, client, server := connect(t)
	link.BlackHole()
	_ = client.Close()
	expect(t, server, os.ErrDeadlineExceeded)
	link.Heal()
	expect(t, server, io.EOF)
}

func TestCutRefusesUntilHeal(t *testing.T) {
	link, client, _ := connect(t)
	link.Cut()
	expect(t, client, io.EOF)
	if _, err := net.Dial("tcp", link.Addr()); err == nil {
		t.Fatal("a cut link took a connection")
	}
	link.Heal()
	_ = must(net.Dial("tcp", link.Addr())).Close()
}

func TestMoveTakesOnlyNewConnections(t *testing.T) {
	link, oldClient, oldServer := connect(t)
	heir := must(net.Listen("tcp", "127.0.0.1:0"))
	defer heir.Close()
	link.MoveTo(heir.Addr().String())
	link.Heal()

	newClient := must(net.Dial("tcp", link.Addr()))
	defer newClient.Close()
	newServer := must(heir.Accept())
	defer newServer.Close()
	send(newClient)
	expect(t, newServer, nil)
	send(oldClient)
	expect(t, oldServer, nil)
}

// TestMain's leak check is the assertion.
func TestFaultsUnderTrafficStrandNoGoroutine(t *testing.T) {
	for range 20 {
		link, client, server := connect(t)
		var traffic sync.WaitGroup
		traffic.Go(func() { _, _ = io.Copy(server, server) })
		traffic.Go(func() { _, _ = io.Copy(client, client) })
		must(client.Write(make([]byte, 4096)))
		link.DelayReplies(time.Millisecond)
		time.Sleep(3 * time.Millisecond)
		link.BlackHole()
		link.Heal()
		link.Close()
		traffic.Wait()
	}
}
