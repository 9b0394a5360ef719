package zklock

// A queue with no tickets keeps its parent for a moment, since the next caller would
// have to make it again, and then deletes it. The server reaps containers too, but by
// default only 10,000 a minute.

import "github.com/distlock/distlock/backends/driver"

// parentState is a guess. A wrong one costs a failed request.
type parentState uint8

const (
	parentAbsent parentState = iota
	parentPresent
	parentOurs // made by distlock, and not seen in use by others
)

// idleness is how near a queue is to being dropped.
type idleness uint8

const (
	inUse     idleness = iota
	lingering          // it is empty, and among the idle chores
	reused             // it is among the idle chores, but a ticket has come since
	dropping           // its parent is to be deleted
)

type idleEvent uint8

const (
	ticketCame idleEvent = iota
	emptied
	momentPassed // the idle chore is due
)

// after is the table of transitions. Other events change nothing.
func (i idleness) after(e idleEvent) idleness {
	switch {
	case i == inUse && e == emptied:
		return lingering
	case i == lingering && e == ticketCame:
		return reused
	case i == lingering && e == momentPassed:
		return dropping
	case i == reused && e == momentPassed, i == dropping && e == ticketCame:
		return inUse
	}
	return i
}

// rest is settle for a queue with no tickets.
func (q *queue) rest() {
	q.forgetRecords()
	q.listing.clear()
	*q.todo() = backlog{}
	q.blocked = nil
	if q.session.isDraining() || q.sequenceSpent {
		q.idleness = dropping
	}
	switch {
	case q.parent == parentAbsent:
		q.drop()
	case q.idleness == inUse:
		q.idleness = q.idleness.after(emptied)
		q.session.chores.idle.add(q)
	case q.idleness != dropping:
	case q.parent == parentOurs:
		q.startWrite()
	default:
		q.startRead(read{wantsParent: true})
	}
}

func (q *queue) drop() {
	s := q.session
	delete(s.queues, q.path)
	if s.isDraining() && len(s.queues) == 0 {
		s.server.End(driver.ErrClosed)
	}
}
