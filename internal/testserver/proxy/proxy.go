// Package proxy puts a faulty TCP link between a client and a test server.
//
// Faults add up and last until Heal. All but Stall apply to open connections
// and to new ones. The methods are safe for concurrent use.
//
// It uses only the standard library: whatever the stores' tests import ends up
// in the go.sum of every program that uses distlock.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/testserver/port"
)

// Proxy forwards a loopback port to one server.
type Proxy struct {
	port              *port.Port
	firstUpstream     string
	upstream          atomic.Pointer[string] // where new connections go
	requests, replies *valve

	mu     sync.Mutex
	hangUp func() // ends the listener and its connections; nil while the link is cut
	closed bool
}

// Start returns a healthy proxy for the server at upstream, a host:port.
func Start(upstream string) (*Proxy, error) {
	reserved, err := port.Reserve()
	if err != nil {
		return nil, err
	}
	p := &Proxy{port: reserved, firstUpstream: upstream, requests: newValve(), replies: newValve()}
	p.MoveTo(upstream)
	if err := p.listen(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// New is Start for a test, which closes the proxy when it ends.
func New(tb testing.TB, upstream string) *Proxy {
	tb.Helper()
	p, err := Start(upstream)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// Addr returns the host:port for clients.
func (p *Proxy) Addr() string { return p.port.Addr() }

// Route returns the URL of the server given to Start, with the proxy's address
// in place of the server's.
func (p *Proxy) Route(url string) string { return strings.Replace(url, p.firstUpstream, p.Addr(), 1) }

// MoveTo sends new connections to another server and leaves the open ones where
// they are, as HAProxy does, or a change in DNS. Heal does not undo it.
func (p *Proxy) MoveTo(upstream string) { p.upstream.Store(&upstream) }

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// BlackHole discards traffic in both directions and closes nothing.
func (p *Proxy) BlackHole() {
	p.requests.set(func(f *fault) { f.discard = true })
	p.DropReplies()
}

// DropReplies lets requests through and discards what the server answers.
func (p *Proxy) DropReplies() { p.replies.set(func(f *fault) { f.discard = true }) }

// DelayRequests delivers each request d late, even if its sender has gone.
func (p *Proxy) DelayRequests(d time.Duration) { p.requests.set(func(f *fault) { f.delay = d }) }

// DelayReplies delivers each reply d late.
func (p *Proxy) DelayReplies(d time.Duration) { p.replies.set(func(f *fault) { f.delay = d }) }

// Stall holds up requests on the connections that are open now, and on no later
// ones, so that a client's second attempt overtakes its first.
func (p *Proxy) Stall() { p.requests.set(func(f *fault) { f.stalled = time.Now() }) }

// Heal ends every fault. Delayed traffic is delivered at once, and connections
// that lost any are closed.
func (p *Proxy) Heal() {
	p.requests.set(func(f *fault) { *f = fault{} })
	p.replies.set(func(f *fault) { *f = fault{} })
	if err := p.listen(); err != nil {
		// The port is reserved, so the rig is broken and no test on it can be trusted.
		panic(err)
	}
}

// Close ends the proxy and its connections for good.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.cut()
	p.port.Release()
}

func (p *Proxy) cut() {
	if p.hangUp != nil {
		p.hangUp()
		p.hangUp = nil
	}
}

func (p *Proxy) listen() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hangUp != nil || p.closed {
		return nil
	}
	// A child forked just before Cut shares the old listener until its exec.
	listener, err := net.Listen("tcp", p.Addr())
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && tries < 500; tries++ {
		time.Sleep(10 * time.Millisecond)
		listener, err = net.Listen("tcp", p.Addr())
	}
	if err != nil {
		return fmt.Errorf("proxy for %s: %w", p.firstUpstream, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { p.serve(ctx, client) })
		}
	})
	p.hangUp = func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	}
	return nil
}

// serve joins a client to the server until both directions have ended, or ctx has.
func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	opened := time.Now()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *p.upstream.Load())
	if err != nil {
		_ = client.Close()
		return
	}
	stop := context.AfterFunc(ctx, func() { _ = errors.Join(client.Close(), server.Close()) })
	defer stop()
	var directions sync.WaitGroup
	directions.Go(func() { p.requests.carry(ctx, client, server, opened) })
	directions.Go(func() { p.replies.carry(ctx, server, client, opened) })
	directions.Wait()
}
