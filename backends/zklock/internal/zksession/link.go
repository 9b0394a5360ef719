package zksession

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/wake"
)

// closeHeadStart lets Conn.Close queue its request before the Conn fails its queued
// requests for the last time. Otherwise Close waits a second for an answer.
const closeHeadStart = 10 * time.Millisecond

// link is the transport under one zk.Conn: its host provider, dialer and event
// callback. Left alone, a Conn whose session has expired opens another and runs
// its queued requests there. A link never lets it, so a Conn is one session.
type link struct {
	session *Session
	conn    *zk.Conn
	events  <-chan zk.Event // closed when the Conn's goroutine has returned
	ctx     context.Context
	stop    context.CancelFunc
	parked  chan struct{} // signalled when the Conn has noticed stop

	// Only the Conn's own goroutine touches these.
	host     int
	silences int // dials that got no greeting, since the last that did
	socket   *socket
}

func newLink(s *Session) *link {
	l := &link{session: s, parked: make(chan struct{}, 1), host: rand.N(len(s.config.Hosts))}
	l.ctx, l.stop = context.WithCancel(context.Background())
	// Connect fails only for an empty list of hosts or by the provider's Init.
	l.conn, l.events, _ = zk.Connect(s.config.Hosts, s.config.Timeout,
		zk.WithHostProvider(l), zk.WithDialer(l.dial), zk.WithEventCallback(l.handle),
		zk.WithLogger(l), zk.WithLogInfo(false), zk.WithMaxConnBufferSize(MaxMultiSize*5/4))
	return l
}

// close returns when the Conn has stopped. Conn.Close waits for the server's answer,
// so without a connection it is called only once the Conn is about to fail it.
func (l *link) close(connected bool) {
	if connected {
		l.conn.Close()
	}
	l.stop()
	for running := true; running; {
		select {
		case _, running = <-l.events:
		case <-l.parked:
			l.conn.Close()
		}
	}
}

// Init implements zk.HostProvider. Names are resolved at each dial instead.
func (*link) Init([]string) error { return nil }

// Len implements zk.HostProvider.
func (l *link) Len() int { return len(l.session.config.Hosts) }

// Connected implements zk.HostProvider.
func (*link) Connected() {}

// Next implements zk.HostProvider. The Conn answers retryStart with a fixed pause
// of a second, but also looks for Close only then: so it is given only to stop.
func (l *link) Next() (server string, retryStart bool) {
	s := l.session
	s.mu.Lock()
	rounds := s.failedRounds()
	s.mu.Unlock()
	if rounds > 0 {
		select {
		case <-time.After(backoff.Delay(rounds)):
		case <-l.ctx.Done():
		}
	}
	if l.ctx.Err() != nil {
		wake.Signal(l.parked)
		time.Sleep(closeHeadStart)
		return "", true
	}
	l.host = (l.host + 1) % l.Len()
	return s.config.Hosts[l.host], false
}

// Printf implements zk.Logger. The owner hears of the same events, with their causes.
func (*link) Printf(string, ...any) {}

// greetingPatience says how long to wait for a greeting. A silent host must leave
// time to try another, and a slow one must get there in the end, so the wait grows
// with each round of silences. Refusals do not count: a server that is starting
// refuses, and may then accept a connection and forget it.
func greetingPatience(timeout time.Duration, silentRounds int) time.Duration {
	const steps = 4
	return max(timeout/steps, time.Second) * time.Duration(min(1+silentRounds, steps))
}

func (l *link) dial(_, address string, _ time.Duration) (net.Conn, error) {
	s := l.session
	s.mu.Lock()
	patience := greetingPatience(s.Timeout(), l.silences/l.Len())
	s.mu.Unlock()

	k := &socket{address: address, dialed: time.Now(), zxid: &s.zxid}
	k.ctx, k.drop = context.WithCancelCause(l.ctx)
	k.greeting = time.AfterFunc(patience, func() { k.drop(ErrSilent) })
	l.socket = k
	if err := k.open(s.config.TLS()); err != nil {
		l.hangUp(err)
		return nil, err
	}
	return k, nil
}

// hangUp ends the socket, with the given cause unless it already has one.
func (l *link) hangUp(why error) {
	k := l.socket
	k.greeting.Stop()
	k.drop(why)
	cause := context.Cause(k.ctx)
	if k.isGreeted() {
		l.silences = 0
	} else if errors.Is(cause, ErrSilent) {
		l.silences++
	}
	if l.ctx.Err() == nil {
		l.session.disconnected(&hostError{k.address, cause})
	}
}

func (l *link) handle(e zk.Event) {
	switch e.Type {
	case zk.EventNodeCreated, zk.EventNodeDeleted, zk.EventNodeDataChanged, zk.EventNodeChildrenChanged:
		l.session.watchFired(e.Path, e.Type == zk.EventNodeDeleted)
	case zk.EventSession:
		if l.ctx.Err() == nil {
			l.handleState(e.State)
		}
	default:
	}
}

func (l *link) handleState(state zk.State) {
	switch state {
	case zk.StateHasSession:
		l.session.connected(l.socket)
	case zk.StateDisconnected:
		l.hangUp(zk.ErrConnectionClosed)
	case zk.StateExpired:
		l.stop()
		l.session.expired()
	default:
	}
}
