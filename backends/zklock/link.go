package zklock

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/internal/backoff"
)

var (
	errSilent       = errors.New("the server does not answer")
	errNotZooKeeper = errors.New("the answer is not ZooKeeper's: check the port, and whether it needs zks://")
)

// link is the transport under one zk.Conn: its host provider, dialer and event
// callback. Left alone, a Conn whose session has expired opens another and runs
// its queued requests there. A link never lets it, so a Conn is one session.
//
// Only the Conn's own goroutine touches next and socket.
type link struct {
	session *session
	ctx     context.Context
	stop    context.CancelFunc
	parked  chan struct{} // signalled when the Conn has noticed stop

	next   int
	socket *socket
}

// connect starts a Conn. The function that it returns closes the Conn, and with
// it the session if the server can still be told.
func connect(s *session) (*zk.Conn, func(connected bool)) {
	l := &link{session: s, parked: make(chan struct{}, 1), next: rand.N(len(s.hosts))}
	l.ctx, l.stop = context.WithCancel(context.Background())
	// Connect fails only for an empty list of hosts or by the provider's Init.
	conn, events, _ := zk.Connect(s.hosts, s.ttl, zk.WithHostProvider(l), zk.WithDialer(l.dial),
		zk.WithEventCallback(l.handle), zk.WithLogger(l), zk.WithLogInfo(false))
	return conn, func(connected bool) {
		if connected {
			conn.Close()
		}
		l.stop()
		for open := true; open; {
			select {
			case _, open = <-events:
			case <-l.parked:
				conn.Close()
			}
		}
	}
}

// Init implements zk.HostProvider. Names are resolved at each dial instead.
func (*link) Init([]string) error { return nil }

// Len implements zk.HostProvider.
func (l *link) Len() int { return len(l.session.hosts) }

// Connected implements zk.HostProvider.
func (*link) Connected() {}

// Next implements zk.HostProvider. The Conn answers retryStart with a fixed pause
// of a second, but also looks for Close only then: so it is given only to stop.
func (l *link) Next() (server string, retryStart bool) {
	if rounds := l.session.failedRounds(); rounds > 0 {
		select {
		case <-time.After(backoff.Delay(rounds)):
		case <-l.ctx.Done():
		}
	}
	if l.ctx.Err() != nil {
		signal(l.parked)
		// The Conn is about to fail its queued requests for the last time. If
		// Close's is not yet among them, Close waits a second for an answer.
		time.Sleep(10 * time.Millisecond)
		return "", true
	}
	l.next++
	return l.session.hosts[l.next%l.Len()], false
}

// Printf implements zk.Logger. The session logs the same events with their causes.
func (*link) Printf(string, ...any) {}

func (l *link) dial(network, address string, _ time.Duration) (net.Conn, error) {
	// A silent host must leave time to try another, and a slow one must get there in the end.
	patience := max(l.session.timeout()/4, time.Second) * time.Duration(min(1+l.session.failedRounds(), 4))
	k := &socket{address: address, dialed: time.Now()}
	k.ctx, k.drop = context.WithCancelCause(l.ctx)
	k.greeting = time.AfterFunc(patience, func() { k.drop(errSilent) })
	l.socket = k

	var err error
	if k.Conn, err = new(net.Dialer).DialContext(k.ctx, network, address); err != nil {
		l.hangUp(err)
		return nil, err
	}
	raw := k.Conn
	context.AfterFunc(k.ctx, func() { _ = raw.Close() })
	if config := l.session.tls.Clone(); config != nil {
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		k.Conn = tls.Client(raw, config)
	}
	k.in = bufio.NewReader(k.Conn)
	return k, nil
}

func (l *link) hangUp(why error) {
	k := l.socket
	k.greeting.Stop()
	if k.drop(why); l.ctx.Err() == nil {
		l.session.disconnected(fmt.Errorf("%s: %w", k.address, context.Cause(k.ctx)))
	}
}

func (l *link) handle(e zk.Event) {
	switch {
	case e.Type == zk.EventNodeDeleted || e.Type == zk.EventNodeDataChanged:
		l.session.watchFired(e.Path, e.Type == zk.EventNodeDeleted)
	case e.Type != zk.EventSession || l.ctx.Err() != nil:
	case e.State == zk.StateHasSession:
		l.session.connected(l.socket)
	case e.State == zk.StateDisconnected:
		l.hangUp(zk.ErrConnectionClosed)
	case e.State == zk.StateExpired:
		l.stop()
		l.session.expired()
	}
}

// socket is one connection to one server.
type socket struct {
	net.Conn
	in      *bufio.Reader
	address string
	dialed  time.Time
	ctx     context.Context
	drop    context.CancelCauseFunc // closes the socket, and keeps the first cause

	greeting *time.Timer   // drops a socket that the server never greets
	timeout  time.Duration // of the session, as the greeting gave it
}

func (k *socket) Read(p []byte) (n int, err error) {
	if k.timeout == 0 {
		if err = k.peekGreeting(); err != nil {
			k.drop(err)
			return 0, err
		}
	}
	if n, err = k.in.Read(p); err != nil {
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
	return n, err
}

// peekGreeting learns the negotiated timeout, for which the Conn has no getter.
// It also keeps the Conn from taking another protocol's bytes for a huge length.
func (k *socket) peekGreeting() error {
	const minSize, maxSize, timeoutAt = 20, 256, 8
	head, err := k.in.Peek(4)
	if err == nil {
		size := binary.BigEndian.Uint32(head)
		if size < minSize || size > maxSize {
			return errNotZooKeeper
		}
		head, err = k.in.Peek(4 + int(size))
	}
	if err != nil {
		return fmt.Errorf("the server gave no session (it may lack a quorum or be full; TLS is zks:// and plain is zk://): %w", err)
	}
	k.greeting.Stop()
	k.timeout = time.Duration(max(binary.BigEndian.Uint32(head[timeoutAt:]), 1)) * time.Millisecond
	return nil
}

// Write leaves it to Read to report a fault. A Conn answers a request twice if
// its write fails, and blocks for good when that request is its own AddAuth.
func (k *socket) Write(p []byte) (int, error) {
	if _, err := k.Conn.Write(p); err != nil {
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
	return len(p), nil
}

// Close does not wait, as a TLS goodbye to a silent server would.
func (k *socket) Close() error {
	k.drop(zk.ErrConnectionClosed)
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
