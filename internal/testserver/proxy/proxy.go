// Package proxy puts a faulty TCP link between a client and a test server. It
// runs Toxiproxy in this process.
//
// Faults add up and last until Heal. They apply to open connections and to new
// ones. The methods are safe for concurrent use.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/distlock/distlock/internal/testserver/port"
)

// Toxiproxy's names for the two directions.
const (
	requests = "upstream"
	replies  = "downstream"
)

// Proxy forwards a loopback port to one server.
type Proxy struct {
	port *port.Port

	mu     sync.Mutex
	link   *toxiproxy.Proxy
	closed bool
}

// Start returns a healthy proxy for the server at upstream, a host:port.
func Start(upstream string) (*Proxy, error) {
	listen, err := port.Reserve()
	if err != nil {
		return nil, err
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	link := toxiproxy.NewProxy(server, upstream, listen.Addr(), upstream)
	if err := link.Start(); err != nil {
		listen.Release()
		return nil, fmt.Errorf("proxy for %s: %w", upstream, err)
	}
	return &Proxy{port: listen, link: link}, nil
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
	p.change(func() error {
		p.link.Stop()
		return nil
	})
}

// BlackHole discards traffic in both directions and closes nothing.
func (p *Proxy) BlackHole() {
	p.discard(requests)
	p.discard(replies)
}

// DropReplies lets requests through and discards what the server answers.
func (p *Proxy) DropReplies() { p.discard(replies) }

// DelayRequests delivers each request d late, even if its sender has gone.
func (p *Proxy) DelayRequests(d time.Duration) { p.delay(requests, d) }

// DelayReplies delivers each reply d late.
func (p *Proxy) DelayReplies(d time.Duration) { p.delay(replies, d) }

// Heal ends every fault. Delayed traffic is delivered at once. Connections
// that were discarding are closed, because their streams have holes.
func (p *Proxy) Heal() {
	p.change(func() error {
		p.link.Toxics.ResetToxics(context.Background())
		if p.link.Enabled {
			return nil
		}
		return p.listenAgain()
	})
}

// Close ends the proxy and its connections. Later calls do nothing.
func (p *Proxy) Close() {
	p.change(func() error {
		p.closed = true
		defer p.port.Release()
		p.link.Stop()
		p.link.Toxics.ResetToxics(context.Background()) // wakes goroutines that hold delayed traffic
		return nil
	})
}

// listenAgain is patient because a child forked just before Cut shares the old
// listener until its exec.
func (p *Proxy) listenAgain() (err error) {
	for range 500 {
		if err = p.link.Start(); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func (p *Proxy) discard(direction string) { p.set("timeout", direction, `{"timeout":0}`) }

func (p *Proxy) delay(direction string, d time.Duration) {
	p.set("latency", direction, fmt.Sprintf(`{"latency":%d}`, d.Milliseconds()))
}

// set adds a toxic in place of any earlier one of its kind and direction.
func (p *Proxy) set(kind, direction, attributes string) {
	p.change(func() error {
		name := kind + "_" + direction
		if p.link.Toxics.GetToxic(name) != nil {
			if err := p.link.Toxics.RemoveToxic(context.Background(), name); err != nil {
				return err
			}
		}
		spec := fmt.Sprintf(`{"name":%q,"type":%q,"stream":%q,"attributes":%s}`, name, kind, direction, attributes)
		_, err := p.link.Toxics.AddToxicJson(strings.NewReader(spec))
		return err
	})
}

// change panics on an error: the port is reserved and the toxics are fixed, so
// one means that the rig is broken and no test on it can be trusted.
func (p *Proxy) change(apply func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	if err := apply(); err != nil {
		panic(fmt.Errorf("proxy for %s: %w", p.link.Upstream, err))
	}
}
