package zklock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/list"
	"github.com/distlock/distlock/internal/wake"
)

const (
	// startRounds is how many times Open tries each host.
	startRounds = 3
	// minStartTime is how long a session has to be greeted, however short its timeout.
	minStartTime = 5 * time.Second
)

var errExpired = errors.New("the ZooKeeper session expired")

// session is one ZooKeeper session and the tickets that live and die with it.
//
// It is up from the first write on a socket until that socket breaks. Only then
// does it send requests or grant. Once it has ended it never comes back, and
// answers still on their way are ignored.
type session struct {
	*Backend
	born    time.Time
	conn    *zk.Conn
	writer  *batch.Batcher[*queue]
	reader  *batch.Batcher[*read]
	greeted chan struct{} // signalled for each new socket
	started chan struct{} // closed when it is first up, or looks as if it never will be
	done    chan struct{} // closed when it has ended and its holders have been told

	socket   *socket // nil between connections
	up       bool
	fault    error // why it is not up, unless it is on its first try
	failures int   // to connect, in a row
	ended    error
	draining bool

	negotiated time.Duration
	heard      time.Time // when a heartbeat was last answered
	contacts   contacts
	lease      driver.Lease
	roundTrip  time.Duration // of a write, smoothed

	tickets list.List[ticket]
	load    int               // bytes in the paths of their nodes
	queues  map[string]*queue // by the parent's path
	// watches has the paths that the server watches for us. A watch cannot be
	// taken back, so an entry may outlive its queue and serve the next.
	watches map[string]*node
	chores

	zxid  atomic.Int64 // the highest that a server has shown us
	clock serverClock
	age   age
	index index
}

func (b *Backend) newSession() *session {
	s := &session{
		Backend: b,
		greeted: make(chan struct{}, 1), started: make(chan struct{}), done: make(chan struct{}),
		born: time.Now(), heard: time.Now(),
		queues: map[string]*queue{}, watches: map[string]*node{},
		chores: chores{expiries: map[*queue]time.Time{}},
		index:  index{wake: make(chan struct{}, 1)},
	}
	s.writer = batch.New(batch.Limits{Size: 512, InFlight: 3, Overlap: 32}, s.sendWrites)
	s.reader = batch.New(batch.Limits{Size: maxPipelined, InFlight: 2, Overlap: 1}, s.sendReads)
	var disconnect func(bool)
	s.conn, disconnect = connect(s)
	b.sessions[s] = struct{}{}
	b.running.Go(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var loops sync.WaitGroup
		loops.Go(s.heartbeatLoop)
		loops.Go(s.indexLoop)
		loops.Go(func() { s.lookoutLoop(ctx) })
		s.choreLoop()
		cancel()
		s.mu.Lock()
		connected := s.socket != nil
		s.unlock()
		disconnect(connected)
		loops.Wait()
		s.writer.Close()
		s.reader.Close()
	})
	return s
}

// awaitStart returns nil if the session is up, once it has had its chance to be.
func (s *session) awaitStart(ctx context.Context) error {
	select {
	case <-s.started:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.unlock()
	if ctx.Err() != nil && s.fault != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), s.fault)
	}
	return cmp.Or(ctx.Err(), s.ended, s.fault)
}

func (s *session) markStarted() {
	select {
	case <-s.started:
	default:
		close(s.started)
	}
}

func (s *session) timeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.negotiated, s.ttl)
}

// failedRounds returns how many times each host has failed since the session was up.
func (s *session) failedRounds() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures / len(s.hosts)
}

func (s *session) connected(k *socket) {
	s.mu.Lock()
	defer s.unlock()
	if s.negotiated == 0 {
		s.heard = time.Now()
	}
	s.socket, s.negotiated = k, k.timeout
	s.contacts = contacts{{sent: k.dialed, reported: k.dialed}}
	if len(s.watches) > 0 || s.index.watched {
		k.awaitWatches()
	}
	wake.Signal(s.greeted)
}

// resume takes up the work that waited for the session to be up.
func (s *session) resume() {
	if s.up {
		return
	}
	if s.fault != nil {
		s.later(func() { s.logger.Info("distlock: connected to ZooKeeper") })
	}
	s.up, s.fault, s.failures = true, nil, 0
	wake.Signal(s.index.wake)
	s.markStarted()
	for _, q := range s.queues {
		q.settle()
	}
}

// disconnected answers those who wait on a request. Tickets keep their places.
func (s *session) disconnected(why error) {
	s.mu.Lock()
	defer s.unlock()
	wasUp, first := s.up, s.fault == nil
	s.socket, s.up, s.fault = nil, false, why
	s.index.outdate()
	if s.failures++; s.failures >= startRounds*len(s.hosts) {
		s.markStarted()
	}
	if s.ended != nil || !first {
		return
	}
	if wasUp {
		s.later(func() { s.logger.Warn("distlock: the connection to ZooKeeper broke", "error", why) })
	}
	for t := range s.tickets.All() {
		if t.answerRelease(why); t.stage == unsent {
			t.fail(why)
			t.queue.settle()
		}
	}
}

func (s *session) expired() {
	s.mu.Lock()
	defer s.unlock()
	s.socket = nil
	if time.Since(s.heard) < s.lease.TTL/2 { // too soon for a server that remembers us
		s.endForgotten()
	}
	s.end(errExpired)
}

// checkSilence gives up a session whose lease is long over. The server cannot
// always say that it has expired: one that lost its data just hangs up.
func (s *session) checkSilence() {
	if limit := cmp.Or(s.negotiated, max(s.ttl, minStartTime)); time.Since(s.heard) > limit {
		s.end(fmt.Errorf("ZooKeeper was out of reach for %v: %w", limit, cmp.Or(s.fault, errSilent)))
	}
}

// drain tells every ticket that the Backend has closed, and only then deletes
// their nodes and parents. Ending the session would leave the parents. A running
// holder's node stays until it lets go, or for stopGrace.
func (s *session) drain() {
	for t := range s.tickets.All() {
		t.dismiss(driver.ErrClosed)
	}
	s.later(func() {
		s.mu.Lock()
		defer s.unlock()
		s.draining, s.drainBy = true, time.Now().Add(closeGrace)
		for t := range s.tickets.All() {
			if t.isRunning() {
				s.drainBy = time.Now().Add(stopGrace + closeGrace)
				t.leaveAfter(stopGrace)
			} else {
				t.leave()
			}
		}
		// Without a socket the server cannot be told, and the nodes stay for the timeout.
		if s.socket == nil || len(s.queues) == 0 {
			s.end(driver.ErrClosed)
		}
		for _, q := range s.queues {
			q.settle()
		}
	})
}

// end tells the tickets, and then lets the connection be closed.
func (s *session) end(why error) {
	if s.ended != nil {
		return
	}
	if s.tickets.Len() > 0 && !s.closed {
		s.later(func() { s.logger.Warn("distlock: a ZooKeeper session ended, and its locks with it", "error", why) })
	}
	s.ended, s.up = why, false
	for t := range s.tickets.All() {
		t.vanish(why)
	}
	s.markStarted()
	s.later(func() { close(s.done) })
	if delete(s.sessions, s); s == s.current && !s.closed {
		s.current = s.newSession()
	}
}
