// Package zklock keeps locks in ZooKeeper 3.5.3 or later.
//
// A lock is a container node, and each ticket is an ephemeral sequential child
// of it. The children are named so that Curator's InterProcessMutex on the same
// path and a distlock caller exclude each other. docs/zookeeper.md describes the
// URL, the stored layout and the limits.
package zklock

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/storeurl"
)

const (
	// sessionCapacity bounds the bytes in the paths of one session's nodes. The
	// server ends a session with one transaction that names them all, and one over
	// its 1 MB limit stops the ensemble and its restarts (ZOOKEEPER-4306).
	sessionCapacity = 900 << 10
	// stopGrace is how long Close waits for holders to let go, as after Break.
	stopGrace = time.Second
	// closeGrace is how long Close waits for its nodes to be deleted.
	closeGrace = time.Second
)

// Backend is a [driver.Backend] on a ZooKeeper server or ensemble.
type Backend struct {
	config
	logger  *slog.Logger
	process driver.Process
	running sync.WaitGroup // one for each session

	// mu guards all that changes in the package. It is let go with unlock.
	mu         sync.Mutex
	sessions   map[*session]struct{}
	current    *session // takes new tickets
	closed     bool
	outbox     []func()
	delivering bool
	// recoveryEnd is when grants may go on after the server was seen to forget.
	recoveryEnd time.Time
}

var _ driver.Backend = (*Backend)(nil)

// Option sets what a URL cannot say.
type Option func(*config)

// TLS makes every connection use the given configuration, whatever the URL's
// scheme; nil is the default one. It cannot be combined with the URL's tls_ parameters.
func TLS(tlsConfig *tls.Config) Option {
	return func(c *config) { c.tls = cmp.Or(tlsConfig.Clone(), new(tls.Config)).Clone }
}

// Open connects to the servers that url names, as in
// zk://user:password@host1:2181,host2:2181/root?ttl=10s, or zks:// for TLS. It
// checks that locks can be made under the root node, and writes nothing. It waits
// up to 2 s for a server that may have only just started.
// ctx bounds only the opening. If url itself is wrong, the error matches
// backends.ErrBadURL. A nil logger means [slog.Default].
func Open(ctx context.Context, url string, logger *slog.Logger, opts ...Option) (*Backend, error) {
	c, err := newConfig(url, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	}
	b := &Backend{
		config:   c,
		logger:   cmp.Or(logger, slog.Default()),
		process:  driver.ThisProcess(),
		sessions: map[*session]struct{}{},
	}
	b.mu.Lock()
	s := b.newSession()
	b.current = s
	b.unlock()

	if err := s.checkServer(ctx); err != nil {
		b.shutDown()
		return nil, fmt.Errorf("distlock: cannot open ZooKeeper: %w", err)
	}
	return b, nil
}

func (s *session) checkServer(ctx context.Context) error {
	if err := s.awaitStart(ctx); err != nil {
		return diagnose(ctx, err, s.tls())
	}
	if _, err := within(ctx, func() (struct{}, error) { return struct{}{}, s.checkRights() }); err != nil {
		return err
	}
	return s.awaitSettled(ctx)
}

// Traits implements [driver.Describer]. The Lease is the session timeout that the
// server gave.
func (b *Backend) Traits() driver.Traits {
	b.mu.Lock()
	defer b.mu.Unlock()
	return driver.Traits{Sessions: true, Lease: cmp.Or(b.current.negotiated, b.ttl)}
}

// Close implements [driver.Backend]. Holders are told, and have up to a second to
// let go before their locks are freed. Locks that HoldAtLeast keeps stay kept.
func (b *Backend) Close() error {
	b.shutDown()
	b.running.Wait()
	return nil
}

func (b *Backend) shutDown() {
	b.mu.Lock()
	defer b.unlock()
	if b.closed {
		return
	}
	b.closed = true
	for s := range b.sessions {
		s.drain()
	}
}

// sessionWithRoom returns the session for a new ticket. It stays with one for as
// long as it can, since only tickets of one session keep their order and share
// their listings.
func (b *Backend) sessionWithRoom() *session {
	if b.current.load < sessionCapacity {
		return b.current
	}
	for s := range b.sessions {
		if s.load < sessionCapacity/2 {
			b.current = s
			return s
		}
	}
	b.current = b.newSession()
	return b.current
}

// later runs f outside the mutex, after all that was put off before it. The
// order matters: a Lost that overtook its Granted would be ignored.
func (b *Backend) later(f func()) { b.outbox = append(b.outbox, f) }

// unlock lets go of the mutex and empties the outbox, unless another goroutine
// is already doing so.
func (b *Backend) unlock() {
	if !b.delivering {
		b.delivering = true
		for len(b.outbox) > 0 {
			due := b.outbox
			b.outbox = nil
			b.mu.Unlock()
			for _, f := range due {
				f()
			}
			b.mu.Lock()
		}
		b.delivering = false
	}
	b.mu.Unlock()
}
