package zklock

import "time"

// queue is all that one session has on one lock.
//
// It has one step in flight at most, a write or a read, and takes them in turn.
// So its requests reach the server in order, a listing reflects all its writes,
// and a Release that comes during a Claim simply waits for the answer.
type queue struct {
	session *session
	path    string // of the parent
	listing listing
	backlog *backlog // nil while there is nothing to do, which is most of a long hold
	blocked *ticket  // the head, if its blockers are known to exist and are watched
	tickets int32

	// pass counts the calls of settle. What was seen in the present pass is as new as
	// anything that the queue knows.
	pass     uint32
	listedIn uint32 // the pass of the last listing

	crowd crowd

	step, lastStep step
	parent         parentState
	idleness       idleness
	records        recordsState
	othersLeft     bool // another session's node has gone, so probably more have
	sequenceSpent  bool // the parent has run out of sequence numbers
	hasRecordDir   bool // a guess: a wrong one costs a failed request
}

// backlog is the tickets that need something of a queue's next steps.
type backlog struct {
	writes  []*ticket // whose nodes are to be created, changed or deleted
	watches []*ticket // whose own nodes are to be watched
	pings   []*ticket // claimed again, and to be answered after a round trip
	asking  []*ticket // owed a Waiting
	unsure  []*ticket // to be looked for in a listing
}

func (b *backlog) isEmpty() bool {
	return len(b.writes)+len(b.watches)+len(b.pings)+len(b.asking)+len(b.unsure) == 0
}

// todo returns the backlog, which it makes if need be.
func (q *queue) todo() *backlog {
	if q.backlog == nil {
		q.backlog = new(backlog)
	}
	return q.backlog
}

// step is what a queue is waiting for.
//
//	from              to       when                              in
//	noStep            writing  nextStep says so                  startWrite
//	noStep            reading  nextStep says so                  startRead
//	writing, reading  noStep   the answer has been taken in      endStep
//	writing, reading  stalled  it failed, and is to be repeated  stall
//	stalled           noStep   a moment has passed               doChores
type step uint8

const (
	noStep step = iota
	writing
	reading
	stalled
)

// nextStep takes writes and reads in turn, so that neither can starve the other.
func nextStep(last step, wantsWrite, wantsRead bool) step {
	switch {
	case wantsWrite && (last != writing || !wantsRead):
		return writing
	case wantsRead:
		return reading
	}
	return noStep
}

func (s *session) queueAt(path string) *queue {
	q := s.queues[path]
	if q == nil {
		q = &queue{session: s, path: path}
		s.queues[path] = q
	}
	return q
}

// name returns the lock's name, escaped.
func (q *queue) name() string { return q.path[len(q.session.config.root)+1:] }

// settle follows any change: it grants what it can, and starts the next step.
func (q *queue) settle() {
	defer func() { q.pass++ }()
	dropped := q.session.queues[q.path] != q
	if dropped || !q.session.isUp() {
		return
	}
	head := q.grantAll()
	if q.step != noStep {
		return
	}
	if q.tickets == 0 {
		q.rest()
		return
	}
	r := q.planRead(head)
	if q.knowsWhoWaits(head) {
		q.answerWaiting()
	}
	todo := q.todo()
	switch nextStep(q.lastStep, len(todo.writes) > 0, r.isNeeded() || len(todo.watches) > 0) {
	case writing:
		q.startWrite()
	case reading:
		q.startRead(r)
	default:
	}
}

// grantAll grants tickets from the front, and returns the head that is left, or nil.
// If that only lacks a request, it has the request made.
func (q *queue) grantAll() *ticket {
	for {
		head := q.listing.head()
		if head == nil || !head.placed || !q.listing.admits(head) {
			return head
		}
		q.ruleOutRecords()
		switch {
		case q.records != recordsKnown:
			head.watch() // so that it can be granted as soon as they are read
			return head
		case head.request.MinHold > 0 && !head.recordNeeds(recordStored):
			head.storeRecord(time.Time{})
			return head
		case !head.isKnownToExist(): // were its node deleted, the one behind would be let in beside it
			head.watch()
			return head
		}
		head.grant()
	}
}

func (q *queue) wasJustListed() bool { return q.listedIn == q.pass }

// knowsWhoWaits reports whether the tickets that are not granted really have to wait.
// A single attempt gives up at Waiting, so an old listing is not enough to say that.
func (q *queue) knowsWhoWaits(head *ticket) bool {
	return head == nil || head == q.blocked || q.wasJustListed() && !q.listing.admits(head)
}

func (q *queue) answerWaiting() {
	todo := q.todo()
	for _, t := range todo.asking {
		if !t.isWaiting() {
			continue
		}
		t.answerClaim(t.request.Listener.Waiting)
		if !t.request.Try {
			t.watch()
		}
	}
	todo.asking = nil
}

func (q *queue) startWrite() {
	q.step, q.lastStep = writing, writing
	q.session.writer.Add(q)
}

// stall pauses the queue after a fault.
func (q *queue) stall() {
	q.step = stalled
	q.session.chores.stalled.add(q)
}

func (q *queue) endStep() {
	if q.step != stalled {
		q.step = noStep
	}
	q.settle()
}

func (q *queue) watchFired(n *node, deleted bool) {
	switch {
	case deleted:
		q.nodeGone(n)
	case n.ticket != nil:
		n.ticket.watchAgain()
	default: // a blocker has changed, and has to be watched again
		q.blocked = nil
	}
	q.settle()
}

// nodeGone notes that the server does not have n.
func (q *queue) nodeGone(n *node) {
	switch {
	case n.ticket == nil:
		q.othersLeft = q.othersLeft || n.isListed()
		q.unlist(n)
	case n.ticket.intent == leaving: // the answer to our deletion will say whether it was ours
		q.unlist(n)
	default:
		n.ticket.vanish(errDeleted)
	}
}

// unlist takes a node out of the listing, whether a watch, a read or a write of ours
// showed that it has gone. relist drops nodes too, without coming here.
func (q *queue) unlist(n *node) {
	if !n.isListed() {
		return
	}
	if n.ahead {
		q.blocked = nil
	}
	q.listing.remove(n)
	q.records = recordsUnknown
}

// relist replaces the listing. A child of another recipe ends the tickets behind it.
func (q *queue) relist(children []child) {
	q.forgetRecords()
	own := q.listing.clear()
	q.blocked, q.othersLeft, q.listedIn = nil, false, q.pass
	var obstacle error
	for _, c := range children {
		path := q.path + "/" + c.name
		t := own[path]
		switch {
		case t != nil:
			delete(own, path)
			t.placed, t.seenIn = true, q.pass
			q.listing.push(&t.node)
			if obstacle != nil && t.isWaiting() {
				t.fail(obstacle)
			}
		case c.kind == mutexChild:
			q.listing.push(&node{path: path, queue: q, sequence: c.sequence, limit: c.limit})
			q.parent = parentPresent
		case obstacle == nil:
			obstacle = foreignChildError(q.path, c)
		}
	}
	for _, t := range own {
		q.nodeGone(&t.node)
	}
}
