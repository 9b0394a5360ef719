// Package queue is a Locker's side of the ticket queues: it lines up the callers
// of one process, keeps as few tickets in the store as they need, and keeps
// those tickets' leases.
//
// A Hold is one caller. Callers that want a lock in the same Mode wait in one
// lane, and the lane takes tickets for them. For the length of a turn, a granted
// ticket passes from caller to caller with no round trip.
//
// Invariants:
//   - A shard's mutex guards all its queues, lanes, tickets, holds and alarms.
//   - The backend is never called under that mutex, since it may answer before
//     it returns. Calls go through the shard's outbox, in order.
//   - Every ticket is released in the end, whatever became of its claim.
//   - A holder's Owner is told of a loss before the ticket is released, and before
//     its lease can end in the store.
//   - A queue is in the table only while it has a waiter or a ticket in use.
package queue

import (
	"hash/maphash"
	"log/slog"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// Table holds the queues of one Locker.
type Table struct {
	backend    driver.Backend
	logger     *slog.Logger
	maxWaiters int

	epoch    time.Time
	seed     maphash.Seed
	waits    sync.Pool // of *wait
	warnings warnings
	drain    drain
	shards   [16]shard
}

// moment is a time on the monotonic clock, counted from a Table's epoch. It is a
// third the size of a time.Time, which tells with 100,000 locks held.
type moment = time.Duration

// New returns an empty Table.
func New(backend driver.Backend, logger *slog.Logger, maxWaiters int) *Table {
	t := &Table{backend: backend, logger: logger, maxWaiters: maxWaiters, epoch: time.Now(), seed: maphash.MakeSeed()}
	t.waits.New = func() any { return &wait{over: make(chan struct{}, 1)} }
	for i := range t.shards {
		t.shards[i].Table = t
	}
	return t
}

// Beside returns a Table on another backend, in which t's Deadlines are valid.
func (t *Table) Beside(backend driver.Backend, maxWaiters int) *Table {
	other := New(backend, t.logger, maxWaiters)
	other.epoch = t.epoch
	return other
}

func (t *Table) now() moment { return time.Since(t.epoch) }

// shard is the part of a Table whose lock names hash alike.
type shard struct {
	*Table

	mu sync.Mutex
	keeper
	turn     time.Duration // the length of the latest
	queues   map[string]*queue
	active   int  // Holds that wait or have entered, and tickets whose release is unanswered
	draining bool // Shutdown has begun, and the Table's drain has taken over from active

	outbox, spare []call
	sending       bool
}

// call is a call to the backend that waits for the shard's mutex to be free.
type call struct {
	ticket *ticket
	verb   verb
	keep   time.Duration
}

type verb uint8

const (
	claim verb = iota
	renew
	release
)

// unlock frees the mutex and empties the outbox. One goroutine sends at a time,
// which keeps a ticket's calls in order and answers from recursing.
func (s *shard) unlock() {
	if !s.sending && len(s.outbox) > 0 {
		s.sending = true
		for len(s.outbox) > 0 {
			calls := s.outbox
			s.outbox = s.spare
			s.mu.Unlock()
			for _, c := range calls {
				s.send(c)
			}
			clear(calls)
			s.mu.Lock()
			s.spare = calls[:0]
		}
		s.sending = false
	}
	s.mu.Unlock()
}

func (s *shard) send(c call) {
	switch c.verb {
	case claim:
		s.backend.Claim(&c.ticket.Ticket)
	case renew:
		s.backend.Renew(&c.ticket.Ticket)
	case release:
		s.backend.Release(&c.ticket.Ticket, c.keep)
	}
}
