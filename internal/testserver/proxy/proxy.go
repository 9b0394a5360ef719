// Package proxy puts a faulty TCP link between a client and a test server. It
// runs Toxiproxy in this process.
//
// Faults add up and last until Heal. All but Stall apply to open connections
// and to new ones. The methods are safe for concurrent use.
package proxy

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/rs/zerolog"

	"github.com/distlock/distlock/internal/testserver/port"
)

// Proxy forwards a loopback port to one server.
type Proxy struct {
	port              *port.Port
	requests, replies *valve
	closed            chan struct{}

	mu   sync.Mutex
	link *toxiproxy.Proxy
}

// Start returns a healthy proxy for the server at upstream, a host:port.
func Start(upstream string) (*Proxy, error) {
	listen, err := port.Reserve()
	if err != nil {
		return nil, err
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &Proxy{port: listen, closed: make(chan struct{}), link: toxiproxy.NewProxy(server, upstream, listen.Addr(), upstream)}
	var requestsErr, repliesErr error
	p.requests, requestsErr = fitValve(p.link, stream.Upstream, p.closed)
	p.replies, repliesErr = fitValve(p.link, stream.Downstream, p.closed)
	if err := errors.Join(requestsErr, repliesErr, p.listen()); err != nil {
		p.Close()
		return nil, fmt.Errorf("proxy for %s: %w", upstream, err)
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

// Route returns a server's URL with the proxy's address in place of its own.
func (p *Proxy) Route(url string) string {
	return strings.Replace(url, p.link.Upstream, p.Addr(), 1)
}

// Cut closes every connection and refuses new ones.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link.Stop()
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
		panic(fmt.Errorf("proxy for %s: %w", p.link.Upstream, err))
	}
}

// Close ends the proxy and its connections for good.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isClosed() {
		close(p.closed)
		p.link.Stop()
		p.port.Release()
	}
}

func (p *Proxy) listen() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.link.Enabled || p.isClosed() {
		return nil
	}
	// A child forked just before Cut shares the old listener until its exec.
	err := p.link.Start()
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && tries < 500; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = p.link.Start()
	}
	return err
}

func (p *Proxy) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}
