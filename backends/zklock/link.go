package zklock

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

// link is the transport under one zk.Conn: its host provider, dialer and event
// callback. Left alone, a Conn whose session has expired opens another and runs
// its queued requests there. A link never lets it, so a Conn is one session.
//
// Only the Conn's own goroutine touches next, silences and socket.
type link struct {
	session *session
	ctx     context.Context
	stop    context.CancelFunc
	parked  chan struct{} // signalled when the Conn has noticed stop

	next     int
	silences int // dials that got no greeting, since the last that did
	socket   *socket
}

// connect starts a Conn. The function that it returns closes the Conn, and with
// it the session if the server can still be told.
func connect(s *session) (*zk.Conn, func(connected bool)) {
	l := &link{session: s, parked: make(chan struct{}, 1), next: rand.N(len(s.hosts))}
	l.ctx, l.stop = context.WithCancel(context.Background())
	// Connect fails only for an empty list of hosts or by the provider's Init.
	conn, events, _ := zk.Connect(s.hosts, s.ttl, zk.WithHostProvider(l), zk.WithDialer(l.dial),
		zk.WithEventCallback(l.handle), zk.WithLogger(l), zk.WithLogInfo(false), zk.WithMaxConnBufferSize(maxMultiSize*5/4))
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
		wake.Signal(l.parked)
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

func (l *link) dial(_, address string, _ time.Duration) (net.Conn, error) {
	// A silent host must leave time to try another, and a slow one must get there in the end.
	// Refusals do not count: a server that is starting may accept a connection and forget it.
	patience := max(l.session.timeout()/4, time.Second) * time.Duration(min(1+l.silences/l.Len(), 4))
	k := &socket{address: address, dialed: time.Now(), zxid: &l.session.zxid}
	k.ctx, k.drop = context.WithCancelCause(l.ctx)
	k.greeting = time.AfterFunc(patience, func() { k.drop(errSilent) })
	l.socket = k

	if err := k.open(l.session.tls()); err != nil {
		l.hangUp(err)
		return nil, err
	}
	return k, nil
}

func (l *link) hangUp(why error) {
	k := l.socket
	k.greeting.Stop()
	if k.drop(why); k.timeout != 0 {
		l.silences = 0
	} else if errors.Is(context.Cause(k.ctx), errSilent) {
		l.silences++
	}
	if l.ctx.Err() == nil {
		l.session.disconnected(&hostError{k.address, context.Cause(k.ctx)})
	}
}

func (l *link) handle(e zk.Event) {
	switch {
	case e.Path == l.session.recordRoot():
		l.session.indexFired()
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
