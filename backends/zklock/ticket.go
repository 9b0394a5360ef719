package zklock

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/list"
)

// notableWait is the shortest wait that is worth a write to correct Holder.Since.
const notableWait = 50 * time.Millisecond

var errDeleted = fmt.Errorf("its node was deleted: %w", driver.ErrGone)

// ticket is our side of a driver.Ticket. It stays in its session until its node
// is certainly gone, whether or not anyone still asks: a forgotten node would
// block the lock for as long as the session lives.
type ticket struct {
	node
	*driver.Ticket
	member list.Node[ticket] // in the session's tickets
	keep   *time.Timer
	record *ownRecord // nil unless HoldAtLeast needs one

	// waited is how long it took from the node's creation to the grant. Until the
	// grant it holds minus the time of the creation, counted from the session's.
	waited time.Duration
	token  int64
	size   uint16 // its part of the session's load
	spare  uint16

	wanted, stored remarks
	version        int32  // of the node's data
	seenAt         uint32 // the queue's epoch when the node was last seen to exist

	stage     stage
	placed    bool // every node ahead of it is in the line
	watched   bool // so its deletion would be heard of before any later one
	toWrite   bool // in the queue's writes
	toWatch   bool // in the queue's toWatch
	dismissed bool // Lost or Failed has been said, or Release called
	leaving   bool // its node is to be deleted
	releasing bool // Released is owed
	missed    bool // it was granted, and its node went before Release
	broken    bool
	retried   bool // a deletion may have happened unanswered
}

type stage uint8

const (
	unsent   stage = iota
	creating       // the request is in flight
	unsure         // the request got no answer, so the node may exist
	waiting
	granted
	gone
)

// Claim implements [driver.Backend].
func (b *Backend) Claim(dt *driver.Ticket) {
	b.mu.Lock()
	defer b.unlock()
	t, _ := dt.State.(*ticket)
	switch {
	case b.closed:
		b.later(func() { dt.Listener.Failed(driver.ErrClosed) })
	case t == nil:
		b.sessionWithRoom().enqueue(dt)
	case t.isWaiting():
		todo := t.queue.todo()
		todo.pings = append(todo.pings, t)
		t.noteFollowers()
		t.queue.settle()
	}
}

func (s *session) enqueue(dt *driver.Ticket) {
	if err := s.fault; err != nil {
		s.later(func() { dt.Listener.Failed(err) })
		return
	}
	q := s.queueAt(s.lockPath(dt.Lock))
	t := &ticket{Ticket: dt}
	t.node = node{queue: q, ticket: t, limit: dt.Limit, path: q.path + "/" + nodePrefix(rand.Uint64(), dt.Limit)}
	t.size = uint16(len(t.path) + sequenceDigits + 4)
	dt.State = t
	s.tickets.Push(&t.member, t)
	s.load += int(t.size)
	q.tickets++
	q.used, q.sweeping = true, false
	t.noteFollowers()
	q.settle()
}

// Renew implements [driver.Backend]. The session's heartbeats renew all its locks
// at once, so this only reports how far they have come.
func (b *Backend) Renew(dt *driver.Ticket) {
	b.mu.Lock()
	defer b.unlock()
	t, _ := dt.State.(*ticket)
	switch {
	case b.closed:
		b.later(func() { dt.Listener.Failed(driver.ErrClosed) })
	case t == nil || t.stage == gone:
		b.later(func() { dt.Listener.Lost(driver.ErrGone) })
	case t.broken:
		b.later(func() { dt.Listener.Lost(driver.ErrBroken) })
	default:
		lease := t.queue.lease
		b.later(func() { dt.Listener.Renewed(lease) })
		if t.noteFollowers(); t.toWrite {
			t.queue.settle()
		}
	}
}

// Release implements [driver.Backend].
func (b *Backend) Release(dt *driver.Ticket, keep time.Duration) {
	b.mu.Lock()
	defer b.unlock()
	t, _ := dt.State.(*ticket)
	switch {
	case b.closed:
		if t != nil && t.isRunning() { // Close is waiting for this
			t.leave()
			t.queue.settle()
		}
		b.later(func() { dt.Listener.Released(driver.ErrClosed) })
	case t == nil:
		b.later(func() { dt.Listener.Released(nil) })
	default:
		t.release(keep)
	}
}

func (t *ticket) release(keep time.Duration) {
	q := t.queue
	t.dismissed, t.releasing = true, true
	switch {
	case t.stage == gone:
		t.answerRelease(t.outcome())
		return
	case keep <= 0 || t.stage != granted || t.broken || t.leaving:
		t.leave()
	case t.stored.Kept:
		t.answerRelease(nil)
	case t.keep == nil:
		t.wanted.Kept, t.wanted.Followers = true, 0
		t.storeRecord(time.Now().Add(keep))
		t.leaveAfter(keep)
	}
	if q.fault != nil {
		t.answerRelease(q.fault)
	}
	q.settle()
}

func (t *ticket) leaveAfter(d time.Duration) {
	q := t.queue
	t.keep = time.AfterFunc(d, func() {
		q.mu.Lock()
		defer q.unlock()
		t.leave()
		q.settle()
	})
}

// isRunning reports whether the ticket holds the lock for work that may still run.
func (t *ticket) isRunning() bool { return t.stage == granted && !t.leaving && !t.wanted.Kept }

func (t *ticket) answerRelease(err error) {
	if t.releasing {
		t.releasing = false
		t.queue.later(func() { t.Listener.Released(err) })
	}
}

func (t *ticket) outcome() error {
	if t.missed {
		return driver.ErrGone
	}
	return nil
}

func (t *ticket) isWaiting() bool { return t.stage == waiting && !t.dismissed }

func (t *ticket) grant() {
	s := t.queue.session
	t.stage = granted
	s.holders.add(t)
	t.waited += time.Since(s.born)
	g := driver.Grant{Lease: s.lease, Token: t.token, SpareTokens: int32(t.spare), RoundTrip: s.roundTrip}
	s.later(func() { t.Listener.Granted(g) })
}

// settleIn does what only a hold that has lasted a moment is worth: it watches
// the node for Break or a deletion by hand, and notes when the hold began.
func (t *ticket) settleIn() {
	if t.stage != granted || t.leaving {
		return
	}
	if t.waited >= notableWait {
		t.wanted.WaitedMS = int32(min(t.waited.Milliseconds(), math.MaxInt32))
		t.write()
	}
	t.watch()
	t.queue.settle()
}

func (t *ticket) noteFollowers() {
	if !t.wanted.Kept {
		t.wanted.Followers = t.Followers.Load()
	}
	t.write()
}

// write has the node brought up to date, if it is not.
func (t *ticket) write() {
	if !t.toWrite && t.change() != noChange {
		t.toWrite = true
		todo := t.queue.todo()
		todo.writes = append(todo.writes, t)
	}
}

func (t *ticket) watch() {
	if !t.toWatch && !t.watched {
		t.toWatch = true
		todo := t.queue.todo()
		todo.toWatch = append(todo.toWatch, t)
	}
}

// dismiss tells the listener that the ticket is of no more use.
func (t *ticket) dismiss(why error) {
	if t.dismissed {
		return
	}
	t.dismissed = true
	if t.stage == granted {
		t.queue.later(func() { t.Listener.Lost(why) })
	} else {
		t.queue.later(func() { t.Listener.Failed(why) })
	}
}

// fail ends a ticket that has not been granted.
func (t *ticket) fail(why error) {
	t.dismiss(why)
	t.leave()
}

// markBroken leaves a running holder its node, so that it is told before the next enters.
func (t *ticket) markBroken() {
	t.broken = true
	if t.dismiss(driver.ErrBroken); t.stage != granted || t.wanted.Kept {
		t.leave()
	}
}

func (t *ticket) leave() {
	if t.record != nil && (t.stage != granted || !t.queue.closed) {
		t.record.need = recordToDelete
	}
	if t.leaving = true; t.stage == unsent {
		t.forget()
	}
	t.write()
}

// vanish ends a ticket whose node went without our asking.
func (t *ticket) vanish(why error) {
	t.missed = t.missed || t.stage == granted && !t.leaving && !t.stored.Kept
	t.dismiss(why)
	t.forget()
}

// forget drops a ticket that has no node and can never get one.
func (t *ticket) forget() {
	if t.stage == gone {
		return
	}
	q := t.queue
	t.stage = gone
	if t.keep != nil {
		t.keep.Stop()
	}
	q.unlink(&t.node)
	q.session.tickets.Remove(&t.member)
	q.load -= int(t.size)
	q.tickets--
	t.answerRelease(t.outcome())
}
