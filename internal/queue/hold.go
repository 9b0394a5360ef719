package queue

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/distlock/distlock/internal/list"
)

// allowance is how long the store may take to answer once a wait is over, or to
// confirm a release. It leaves a tenth of the promised second for scheduling.
const allowance = 900 * time.Millisecond

// Why a Hold did not enter. Any other error is the store's.
var (
	ErrHeld     = errors.New("others hold it")
	ErrCrowded  = errors.New("too many callers already wait for it")
	ErrShutdown = errors.New("the Locker is shut down")
	errSilent   = errors.New("the server did not answer in time")
)

// Mode is how a caller wants a lock. The fields are those of driver.Ticket.
type Mode struct {
	Limit             int32
	Fair              bool
	MaxLease, MinHold time.Duration
}

// Owner is the caller behind a Hold.
type Owner interface {
	// Lose ends the caller's context. It runs under the shard's mutex, so it
	// must not call this package.
	Lose(lock string, why error)
	// IsNested reports whether the call is made by the holder of another of the
	// Table's locks, which Shutdown lets finish. It too runs under the mutex.
	IsNested() bool
}

// Hold is one caller's claim on one lock: Join, Await and, if that returned nil,
// Leave and AwaitRelease. It must not be copied after Join.
type Hold struct {
	node    list.Node[Hold]  // in the lane's line, then in the ticket's holds
	overdue *list.Node[Hold] // set once its wait is over, while it stays for an answer
	lane    *lane
	ticket  *ticket
	owner   Owner
	wait    *wait // set only while the caller blocks
	err     error
	token   int64
	state   holdState
}

type holdState uint8

const (
	idle holdState = iota
	waiting
	holding
	evicted // it held a ticket that has been given up, and has yet to Leave
	leaving // it awaits the answer to its ticket's release
)

// Join puts h in line for a lock, without blocking. With try, h gets one attempt.
func (t *Table) Join(h *Hold, owner Owner, lock string, mode Mode, try bool) {
	s := &t.shards[maphash.String(t.seed, lock)%uint64(len(t.shards))]
	*h = Hold{owner: owner}
	s.mu.Lock()
	defer s.unlock()
	q := s.queues[lock]
	switch {
	case s.draining && !owner.IsNested():
		h.err = ErrShutdown
	case q != nil && q.waiters >= t.maxWaiters:
		h.err = fmt.Errorf("%w (MaxWaiters is %d)", ErrCrowded, t.maxWaiters)
	}
	if h.err != nil {
		return
	}
	if counted := s.count(+1); !counted {
		h.err = ErrShutdown // its outer call has ended since IsNested answered
		return
	}
	if q == nil {
		q = s.newQueue(lock)
	}
	q.lane(mode).join(h, try)
}

// Refused reports whether h has already been turned away.
func (h *Hold) Refused() bool {
	if h.lane == nil {
		return true
	}
	s := h.lane.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	return h.err != nil
}

// Await blocks until h holds its lock or is refused. Only an answer from the store
// proves that a lock is busy, so at the deadline h stays for one, within the
// allowance. It spends overtime, the first part of that allowance, still waiting.
func (h *Hold) Await(ctx context.Context, deadline Deadline, overtime time.Duration) error {
	if h.lane != nil {
		h.block(ctx, moment(deadline), overtime)
	}
	return h.err
}

// abandon ends h's wait, or its wait for a release. The mutex is held.
func (h *Hold) abandon(why error) {
	if h.state == waiting {
		h.lane.refuse(h, why)
		h.lane.settle()
	}
	if h.state == leaving {
		h.ticket.leaver = nil
		h.signal(idle)
	}
}

// Drop ends h in whatever state it is, without blocking. It may then Join again.
func (h *Hold) Drop() {
	if h.lane != nil {
		s := h.lane.shard
		s.mu.Lock()
		defer s.unlock()
		h.leave()
		h.abandon(context.Canceled)
	}
}

// Token returns the fencing token of a Hold that has entered.
func (h *Hold) Token() int64 { return h.token }

// Check tells the Owner now if the lease has run out, as after a pause, when the
// timer may not have fired yet.
func (h *Hold) Check() {
	s := h.lane.shard
	s.mu.Lock()
	defer s.unlock()
	if h.state == holding {
		h.ticket.checkDeadline(s.now())
	}
}

// Keep has the store keep the lock until the given time, whenever h leaves.
func (h *Hold) Keep(until time.Time) {
	s := h.lane.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	h.ticket.keepUntil = max(h.ticket.keepUntil, until.Sub(s.epoch))
}

// Leave passes the lock on or starts its release. It does nothing for a Hold
// that has not entered, or has left.
func (h *Hold) Leave() {
	if h.lane != nil {
		s := h.lane.shard
		s.mu.Lock()
		defer s.unlock()
		h.leave()
	}
}

func (h *Hold) leave() {
	switch h.state {
	case holding:
		h.ticket.leave(h, h.lane.shard.now())
	case evicted:
		h.state = idle
	default:
		return
	}
	h.lane.shard.count(-1)
}

// AwaitRelease blocks until the store has answered the release that Leave began,
// or until the allowance after since. A release that finds the lock gone is a loss.
func (h *Hold) AwaitRelease(since Deadline) {
	if h.lane != nil {
		h.block(context.Background(), moment(since), 0)
	}
}
