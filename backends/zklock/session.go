package zklock

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/list"
	"github.com/distlock/distlock/internal/wake"
)

const (
	// stopGrace is how long Close waits for holders to let go, as after Break.
	stopGrace = time.Second
	// closeGrace is how long Close then waits for its nodes to be deleted.
	closeGrace = time.Second
)

// session is the tickets that live and die with one ZooKeeper session. It sends
// requests and grants only while that is Up. Once it has Ended, answers that are
// still on their way are ignored.
type session struct {
	backend *Backend
	config  *config // the Backend's
	mu      *mutex  // the Backend's
	server  *zksession.Session
	born    time.Time
	writer  *batch.Batcher[*queue]
	reader  *batch.Batcher[*read]
	done    chan struct{} // closed when it has ended and its holders have been told

	tickets   list.List[ticket]
	pathBytes int               // in the paths of their nodes
	queues    map[string]*queue // by the parent's path
	// watches has the paths that the server watches for us. A watch cannot be
	// taken back, so an entry may outlive its queue and serve the next.
	watches map[string]*node
	index   index
	chores  chores

	roundTrip time.Duration // of a write, smoothed
	drainBy   time.Time     // set once Close has told the tickets
}

func (b *Backend) newSession() *session {
	s := &session{
		backend: b,
		config:  &b.config,
		mu:      &b.mu,
		born:    time.Now(),
		done:    make(chan struct{}),
		queues:  map[string]*queue{},
		watches: map[string]*node{},
		index:   index{outdated: make(chan struct{}, 1), listsOnce: make(chan struct{}, 1)},
		chores:  chores{expiries: map[*queue]time.Time{}},
	}
	s.writer = batch.New(batch.Limits{Size: 512, InFlight: 3, Overlap: 32}, s.sendWrites)
	s.reader = batch.New(batch.Limits{Size: zksession.MaxPipelined, InFlight: 2, Overlap: 1}, s.sendReads)
	s.server = zksession.Start(b.config.server, s.mu, s)
	b.sessions[s] = struct{}{}
	b.running.Go(s.run)
	return s
}

// run closes the connection only after done, since the server then frees the locks.
func (s *session) run() {
	var indexing sync.WaitGroup
	if !s.config.inspectOnly {
		indexing.Go(s.indexLoop)
		indexing.Go(s.onceSweepLoop)
	}
	s.choreLoop()
	s.server.Close()
	indexing.Wait()
	s.writer.Close()
	s.reader.Close()
}

func (s *session) isUp() bool       { return s.server.State() == zksession.Up }
func (s *session) hasEnded() bool   { return s.server.State() == zksession.Ended }
func (s *session) isDraining() bool { return !s.drainBy.IsZero() }

func (s *session) enqueue(request *driver.Ticket) {
	if err := s.server.Err(); err != nil {
		s.mu.later(func() { request.Listener.Failed(err) })
		return
	}
	q := s.queueAt(s.config.lockPath(request.Lock))
	t := &ticket{request: request}
	t.node = node{queue: q, ticket: t, limit: request.Limit, path: q.path + "/" + nodePrefix(rand.Uint64(), request.Limit)}
	t.pathBytes = uint16(len(t.node.path) + sequenceDigits + pathOverhead)
	request.State = t

	s.tickets.Push(&t.member, t)
	s.pathBytes += int(t.pathBytes)
	q.tickets++
	q.idleness = q.idleness.after(ticketCame)
	t.noteFollowers()
	q.settle()
}

// checkMayGrant returns an error while others may hold locks that the server has lost.
func (s *session) checkMayGrant() error {
	if end := s.backend.recoveryEnd; !end.IsZero() && time.Now().Before(end) {
		return errRecovery
	}
	return s.server.CheckSettled()
}

// InUse implements zksession.Owner.
func (s *session) InUse() bool { return s.tickets.Len() > 0 }

// WatchFired implements zksession.Owner.
func (s *session) WatchFired(path string, deleted bool) {
	if n := s.watches[path]; n != nil {
		delete(s.watches, path)
		n.queue.watchFired(n, deleted)
	} else if path == s.config.recordRoot() {
		s.index.outdate()
	}
}

// StateChanged implements zksession.Owner.
func (s *session) StateChanged(from zksession.State) {
	logger, why := s.config.logger, s.server.Err()
	switch s.server.State() {
	case zksession.Up:
		if from == zksession.Down {
			s.mu.later(func() { logger.Info("distlock: connected to ZooKeeper") })
		}
		wake.Signal(s.index.outdated)
		s.settleAll()
	case zksession.Down:
		if from == zksession.Up {
			s.mu.later(func() { logger.Warn("distlock: the connection to ZooKeeper broke", "error", why) })
		}
		s.suspend(why)
	case zksession.Ended:
		if s.InUse() && !s.backend.closed {
			s.mu.later(func() { logger.Warn("distlock: a ZooKeeper session ended, and its locks with it", "error", why) })
		}
		s.retire(why)
	default:
	}
}

func (s *session) settleAll() {
	for _, q := range s.queues {
		q.settle()
	}
}

// suspend answers those who wait on a request. Tickets with nodes keep their places.
func (s *session) suspend(why error) {
	s.index.outdate()
	for t := range s.tickets.All() {
		t.answerRelease(why)
		if t.stage == unsent {
			t.fail(why)
		}
	}
}

// retire tells the tickets that the session has ended, and starts the next if need be.
func (s *session) retire(why error) {
	for t := range s.tickets.All() {
		t.vanish(why)
	}
	s.mu.later(func() { close(s.done) })

	b := s.backend
	delete(b.sessions, s)
	if errors.Is(why, zksession.ErrForgotten) {
		// Holders of older releases do not notice, and go on until their leases end.
		b.recoveryEnd = time.Now().Add(s.server.Timeout())
	}
	if s == b.current && !b.closed {
		b.current = b.newSession()
	}
}

// drain tells every ticket that the Backend has closed, and only when they have
// heard deletes their nodes and parents. To end the session would leave the parents.
func (s *session) drain() {
	for t := range s.tickets.All() {
		t.revoke(driver.ErrClosed)
	}
	s.mu.later(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drainBy = time.Now().Add(closeGrace)
		for t := range s.tickets.All() {
			if t.isRunning() {
				s.drainBy = time.Now().Add(stopGrace + closeGrace)
				t.leaveAfter(stopGrace)
			} else {
				t.leave()
			}
		}
		// Without a connection the server cannot be told, and the nodes stay for the timeout.
		if !s.server.Connected() || len(s.queues) == 0 {
			s.server.End(driver.ErrClosed)
		}
		s.settleAll()
	})
}
