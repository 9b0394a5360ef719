package zklock

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// queue is all that one session has on one lock.
//
// It has one step in flight at most, a write or a read, and takes them in turn.
// So its requests reach the server in order, a listing reflects all its writes,
// and a Release that comes during a Claim simply waits for the answer.
type queue struct {
	*session
	path string // of the parent
	line line

	*backlog         // nil while there is nothing to do, which is most of a long hold
	blocked  *ticket // the head, if its blockers are known to exist and are watched

	tickets      int32
	epoch        uint32 // counts calls of settle
	listedAt     uint32 // the epoch of the last listing
	parent       parentState
	records      recordsState
	hasRecordDir bool // a guess

	calm    census // when the lock was last seen to have only readers
	crowded bool   // so readers are counted

	busy, stalled bool
	wroteLast     bool
	stale         bool // another session's node has gone, so probably more have
	exhausted     bool // the parent's counter has run out

	used, lingering, sweeping bool
}

// backlog is the tickets that need something of a queue's next steps.
type backlog struct {
	writes  []*ticket // whose nodes are to be created, changed or deleted
	toWatch []*ticket // whose own nodes are to be watched
	pings   []*ticket // claimed again, and to be answered after a round trip
	asking  []*ticket // owed a Waiting
	unsure  []*ticket // to be looked for in a listing
}

// todo returns the backlog. Within settle and during a step, there always is one.
func (q *queue) todo() *backlog {
	if q.backlog == nil {
		q.backlog = new(backlog)
	}
	return q.backlog
}

func (q *queue) shedBacklog() {
	if !q.busy && len(q.writes)+len(q.toWatch)+len(q.pings)+len(q.asking)+len(q.unsure) == 0 {
		q.backlog = nil
	}
}

// parentState is a guess. A wrong one costs a failed request.
type parentState uint8

const (
	parentAbsent parentState = iota
	parentPresent
	parentOurs // made by distlock, and not seen in use by others
)

func (s *session) queueAt(path string) *queue {
	q := s.queues[path]
	if q == nil {
		q = &queue{session: s, path: path}
		s.queues[path] = q
	}
	return q
}

// name returns the lock's name, escaped.
func (q *queue) name() string { return q.path[len(q.root)+1:] }

// settle follows any change: it grants what it can, and starts the next step.
func (q *queue) settle() {
	defer func() { q.epoch++ }()
	if !q.up || q.queues[q.path] != q {
		return
	}
	q.todo()
	head := q.grantAll()
	if q.busy || q.stalled {
		return
	}
	if q.tickets == 0 {
		q.rest()
		return
	}
	r := q.planRead(head)
	if head == nil || head == q.blocked || q.justListed() && !q.line.admits(head) {
		q.answerWaiting()
	}
	if len(q.writes) > 0 && (!q.wroteLast || !r.needed() && len(q.toWatch) == 0) {
		q.startWrite()
	} else {
		q.startRead(r)
	}
}

// grantAll returns the head that is left. A ticket is granted only if its node is
// known to exist, as its successor would otherwise take the same turn.
func (q *queue) grantAll() *ticket {
	for {
		head := q.line.head()
		if head == nil || !head.placed || !q.line.admits(head) {
			return head
		}
		if !q.knowsRecords() {
			head.watch() // so that it can be granted as soon as they are read
			return head
		}
		if head.MinHold > 0 && !head.recordNeeds(recordStored) {
			head.storeRecord(time.Time{})
			return head
		}
		if !head.watched && head.seenAt != q.epoch {
			head.watch()
			return head
		}
		head.grant()
	}
}

func (q *queue) justListed() bool { return q.listedAt == q.epoch }

func (q *queue) answerWaiting() {
	for _, t := range q.asking {
		if t.isWaiting() {
			q.later(t.Listener.Waiting)
			if !t.Try {
				t.watch()
			}
		}
	}
	q.asking = nil
}

func (q *queue) startWrite() {
	q.busy, q.wroteLast = true, true
	q.writer.Add(q)
}

// stall pauses the queue after a fault.
func (q *queue) stall() {
	if !q.stalled {
		q.stalled = true
		q.chores.stalled.add(q)
	}
}

func (q *queue) unlink(n *node) {
	if n.place.Linked() {
		if n.ahead {
			q.blocked = nil
		}
		q.line.remove(n)
		q.records = recordsUnknown
	}
}

// nodeGone notes that the server does not have n.
func (q *queue) nodeGone(n *node) {
	switch {
	case n.ticket == nil:
		q.stale = q.stale || n.place.Linked()
		q.unlink(n)
	case n.ticket.leaving: // the answer to its deletion says who was first
		q.unlink(n)
	default:
		n.ticket.vanish(errDeleted)
	}
}

func (s *session) watchFired(path string, deleted bool) {
	s.mu.Lock()
	defer s.unlock()
	n := s.watches[path]
	if n == nil || s.ended != nil {
		return
	}
	delete(s.watches, path)
	q := n.queue
	switch {
	case deleted:
		q.nodeGone(n)
	case n.ticket != nil:
		n.ticket.watched = false
		n.ticket.watch()
	default:
		q.blocked = nil
	}
	q.settle()
}

// parseChildren returns a listing in the order of its queue.
func parseChildren(names []string) []child {
	children := make([]child, len(names))
	for i, name := range names {
		children[i] = parseChild(name)
	}
	slices.SortFunc(children, func(a, b child) int { return cmp.Compare(a.rank(), b.rank()) })
	return children
}

// rank puts a child whose place is unknown ahead of all.
func (c child) rank() int32 {
	if !c.isTicket() {
		return -1
	}
	return c.sequence
}

// relist replaces the line with a listing. A child of another recipe ends the
// tickets that wait behind it.
func (q *queue) relist(children []child) {
	q.forgetRecords()
	own := q.line.empty()
	q.blocked, q.stale, q.listedAt = nil, false, q.epoch
	var obstacle error
	for _, c := range children {
		path := q.path + "/" + c.name
		t := own[path]
		switch {
		case t != nil:
			delete(own, path)
			t.placed, t.seenAt = true, q.epoch
			if q.line.push(&t.node); obstacle != nil && t.isWaiting() {
				t.fail(obstacle)
			}
		case c.kind == mutexChild:
			q.line.push(&node{path: path, queue: q, sequence: c.sequence, limit: c.limit})
			q.parent = parentPresent
		case obstacle == nil:
			obstacle = q.obstacle(c)
		}
	}
	for _, t := range own {
		q.nodeGone(&t.node)
	}
}

func (q *queue) obstacle(c child) error {
	switch {
	case c.kind == overflowChild:
		return errOverflow
	case c.kind == readWriteChild:
		// It may be waiting for our node, so to wait for it could be a deadlock.
		return fmt.Errorf("%w: %q is in use by Curator's InterProcessReadWriteLock, and only InterProcessMutex can share a path", driver.ErrRefused, q.path)
	case c.name == "leases" || c.name == "locks" || strings.Contains(c.name, "lease-"):
		return fmt.Errorf("%w: %q is in use by a Curator semaphore, and only InterProcessMutex can share a path", driver.ErrRefused, q.path)
	}
	return fmt.Errorf("%w: %q has the child %q, which is not a lock's node", driver.ErrRefused, q.path, c.name)
}

// rest is settle for a queue with no tickets. It keeps the parent for a moment,
// since the next caller would have to make it again, and then deletes it: the
// server reaps containers too, but by default only 10,000 a minute.
func (q *queue) rest() {
	q.forgetRecords()
	q.line.empty()
	*q.backlog, q.blocked = backlog{}, nil
	q.sweeping = q.sweeping || q.draining || q.exhausted
	switch {
	case q.parent == parentAbsent:
		q.drop()
	case !q.sweeping:
		if !q.lingering {
			q.lingering, q.used = true, false
			q.idle.add(q)
		}
	case q.parent == parentOurs:
		q.startWrite()
	default:
		q.startRead(read{parent: true})
	}
}

func (q *queue) checkIdle() {
	q.lingering = false
	q.sweeping = q.tickets == 0 && !q.used
	q.settle()
}

func (q *queue) drop() {
	if delete(q.queues, q.path); q.draining && len(q.queues) == 0 {
		q.end(driver.ErrClosed)
	}
}
