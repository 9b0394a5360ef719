// Package zksession turns a go-zookeeper Conn into one ZooKeeper session that a lock
// can rest on. It knows nothing of locks, and has every work-around for the client.
//
//   - A Session is never replaced behind its owner's back (link.go).
//   - It knows for how long the server is sure to keep it (heartbeat.go).
//   - It notices a server that has lost its data (lookout.go), and knows when a new
//     one has been up long enough for others to have noticed (settling.go).
//   - It says why it cannot connect (diagnose.go).
package zksession

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/wake"
)

const (
	// startRounds is how many times AwaitStart lets each host fail.
	startRounds = 3
	// minStartTime is how long a session has to be greeted, however short its timeout.
	minStartTime = 5 * time.Second
)

var errExpired = errors.New("the ZooKeeper session expired")

// Config says where a Session connects.
type Config struct {
	Hosts       []string
	Timeout     time.Duration      // to ask the server for
	TLS         func() *tls.Config // for one connection; it gives nil without TLS
	Credentials []byte             // "user:password", or nil
	Root        string             // the owner's node, whose age may show the server's
}

// Owner is told what happens to a Session. Its methods are called with the mutex held.
type Owner interface {
	// StateChanged follows each change of State.
	StateChanged(from State)
	// WatchFired reports that a watched node, or the list of its children, has changed.
	// It comes before any answer that shows the change, or a later one.
	WatchFired(path string, deleted bool)
	// InUse reports whether anything depends on the session's staying alive.
	InUse() bool
}

// State is the condition of a Session.
//
//	from            to      when
//	Starting, Down  Up      a write is answered on a new socket
//	Starting, Up    Down    a dial fails, or the socket breaks
//	any             Ended   it expires, is forgotten or stays silent; or End is called
type State uint8

// The States. Only a Session that is Up is worth a request.
const (
	Starting State = iota
	Up
	Down
	Ended
)

// Session is one ZooKeeper session.
//
// It shares its owner's mutex, so that the State cannot change while the owner acts
// on it. Methods that block say so, and are called without the mutex. All others
// need it held.
type Session struct {
	// Conn takes requests. Its calls block, and need no mutex.
	Conn *zk.Conn

	config  Config
	owner   Owner
	link    *link
	loops   sync.WaitGroup
	greeted chan struct{} // signalled for each new socket
	started chan struct{} // closed when it is first Up, or looks as if it never will be
	zxid    atomic.Int64  // the highest that a server has shown us

	mu       sync.Locker
	state    State
	err      error   // why it is Down or Ended
	failures int     // to connect, in a row
	socket   *socket // nil between connections

	negotiated time.Duration // zero until the first greeting
	heard      time.Time     // when a heartbeat was last answered
	heardWall  time.Time     // the same by the wall clock, which also counts a suspension
	silence    *time.Timer   // ends the session a timeout after that
	contacts   contacts
	lease      driver.Lease

	clock serverClock
	age   age
}

// Start begins to connect. The caller holds mu, and calls Close in the end.
func Start(config Config, mu sync.Locker, owner Owner) *Session {
	s := &Session{
		config:  config,
		owner:   owner,
		greeted: make(chan struct{}, 1),
		started: make(chan struct{}),
		mu:      mu,
	}
	s.silence = time.AfterFunc(s.silenceLimit(), s.endSilent)
	s.link = newLink(s)
	s.Conn = s.link.conn
	s.loops.Go(func() { s.heartbeatLoop(s.link.ctx) })
	s.loops.Go(func() { s.lookoutLoop(s.link.ctx) })
	return s
}

// State returns the session's condition.
func (s *Session) State() State { return s.state }

// Err says why the session is Down or Ended. It is nil in the other States.
func (s *Session) Err() error { return s.err }

// Connected reports whether a server has greeted the session's present socket.
func (s *Session) Connected() bool { return s.socket != nil }

// Timeout returns the session timeout that the server gave, or else the one asked for.
func (s *Session) Timeout() time.Duration { return cmp.Or(s.negotiated, s.config.Timeout) }

// AwaitStart blocks until the session has had its chance to connect, and returns
// nil if it is Up.
func (s *Session) AwaitStart(ctx context.Context) error {
	select {
	case <-s.started:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil && s.err != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), s.err)
	}
	return cmp.Or(ctx.Err(), s.err)
}

// End gives the session up. The server keeps its nodes until Close, so the owner has
// time to tell those who rely on them.
func (s *Session) End(why error) {
	s.silence.Stop()
	s.markStarted()
	s.become(Ended, why)
}

// Close blocks until a session that has Ended has let go of everything. It also
// ends the session on the server, if that can still be told.
func (s *Session) Close() {
	s.mu.Lock()
	connected := s.Connected()
	s.mu.Unlock()
	s.link.close(connected)
	s.loops.Wait()
}

func (s *Session) become(state State, why error) {
	from := s.state
	if from == Ended {
		return
	}
	s.state, s.err = state, why
	if state != from {
		s.owner.StateChanged(from)
	}
}

func (s *Session) markStarted() {
	select {
	case <-s.started:
	default:
		close(s.started)
	}
}

// The link calls the next four, without the mutex.

func (s *Session) connected(k *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.negotiated == 0
	s.socket, s.negotiated = k, k.timeout
	s.contacts = contacts{{sent: k.dialed, reported: k.dialed}}
	if first {
		s.markHeard()
	} else {
		k.awaitWatches()
	}
	wake.Signal(s.greeted)
}

func (s *Session) disconnected(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket = nil
	s.failures++
	if s.failedRounds() >= startRounds {
		s.markStarted()
	}
	s.become(Down, why)
}

func (s *Session) expired() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket = nil
	if max(time.Since(s.heard), time.Since(s.heardWall)) < s.negotiated/2 { // too soon for a server that remembers us
		s.End(ErrForgotten)
	} else {
		s.End(errExpired)
	}
}

func (s *Session) watchFired(path string, deleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != Ended {
		s.owner.WatchFired(path, deleted)
	}
}

// failedRounds returns how many times each host has failed since the session was Up.
func (s *Session) failedRounds() int { return s.failures / len(s.config.Hosts) }

func (s *Session) markHeard() {
	s.heard = time.Now()
	s.heardWall = s.heard.Round(0)
	if s.state != Ended {
		s.silence.Reset(s.silenceLimit())
	}
}

func (s *Session) silenceLimit() time.Duration {
	return cmp.Or(s.negotiated, max(s.config.Timeout, minStartTime))
}

// endSilent gives up a session whose lease is long over. The Conn would learn of the
// expiry only from a server, and may never reach one.
func (s *Session) endSilent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.End(fmt.Errorf("ZooKeeper was out of reach for %v: %w", s.silenceLimit(), cmp.Or(s.err, ErrSilent)))
}
