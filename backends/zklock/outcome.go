package zklock

// A write ends in one of three ways: committed, rejected or unanswered.

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
)

// committed takes in a write that the server has made at zxid.
func (w *write) committed(zxid int64) {
	q, previous := w.queue, w.anchor
	for _, o := range w.ops {
		t := o.ticket
		switch o.change {
		case createParent:
			q.parent, q.sequenceSpent, q.crowd.counting = parentOurs, false, false
			q.forgetRecords()
		case deleteParent:
			q.parent = parentAbsent
		case createNode:
			t.stored = o.remarks
			t.created(o.path, zxid)
			t.placed = w.makesParent || t.follows(previous)
			previous = t
		case updateNode:
			t.version++
			t.seenIn = q.pass
			t.noted(o.remarks)
		case deleteNode:
			t.forget()
		case createRecord, updateRecord:
			t.recordWritten()
		default:
		}
	}
	if w.children != nil {
		q.relist(w.children)
	}
	// A node that went between the two reads may have left a record that neither shows.
	if w.hasRecords && (w.makesParent || w.changedAt == zxid) {
		q.takeRecords(w.records)
	}
	w.admitReaders()
}

// follows reports whether t's node comes straight after that of a placed ticket.
func (t *ticket) follows(previous *ticket) bool {
	return previous != nil && previous.placed && previous.node.sequence+1 == t.node.sequence
}

func (q *queue) childAt(path string) child { return parseChild(path[len(q.path)+1:]) }

func (t *ticket) created(path string, zxid int64) {
	q, s := t.queue(), t.session()
	c := q.childAt(path)
	t.node.path, t.node.sequence = path, c.sequence
	t.stage, t.seenIn, t.createdAt = waiting, q.pass, time.Since(s.born)
	t.token += zxid * tokensPerZxid
	q.listing.push(&t.node)
	todo := q.todo()
	todo.asking = append(todo.asking, t)

	if c.kind != mutexChild || c.sequence >= s.config.sequenceLimit {
		q.sequenceSpent = true
		t.fail(errOverflow)
	}
	if err := s.checkMayGrant(); err != nil {
		t.fail(err)
	}
	if zxid > maxZxid {
		t.fail(errTokensSpent)
	}
	t.write()
}

func (t *ticket) noted(r remarks) {
	t.stored = r
	t.answerIfKept()
	t.write()
}

// rejected takes in a write that was not made because of one operation. Most such
// errors only correct a guess, and the write is planned again.
func (w *write) rejected(o op, err error) {
	w.undo()
	switch o.change {
	case createParent, createNode:
		w.createRejected(o.change, err)
	case deleteParent:
		w.queue.parentDeletionRejected(err)
	case countReader:
		w.queue.crowd.counting = false
	case updateNode, deleteNode, checkAnchor:
		o.ticket.nodeRejected(o, err)
	case createRecordDir, createRecord, updateRecord, deleteRecord:
		o.ticket.recordRejected(o.change, err)
	default:
	}
}

func (w *write) createRejected(c change, err error) {
	q := w.queue
	switch {
	case c == createParent && errors.Is(err, zk.ErrNodeExists):
		q.parent = parentPresent
	case c == createParent && isMissing(err): // the root, which makeMissing has made
	case c == createNode && isMissing(err) && !w.makesParent:
		q.parent = parentAbsent
	default:
		w.failCreates(explain(fmt.Errorf("creating a node under %q: %w", q.path, err)))
	}
}

// parentDeletionRejected lets an idle queue be dropped even if others use the parent:
// the last of them will delete it.
func (q *queue) parentDeletionRejected(err error) {
	if isMissing(err) || q.tickets == 0 {
		q.parent = parentAbsent
	} else {
		q.parent = parentPresent
	}
}

func (t *ticket) nodeRejected(o op, err error) {
	switch {
	case isMissing(err):
		t.noteVanished()
		t.vanish(errDeleted)
	case o.change == checkAnchor:
		t.placed = false // so that it is no anchor next time
	case o.change == deleteNode:
		t.answerRelease(fmt.Errorf("deleting %q: %w", t.node.path, err))
		t.queue().stall()
	case errors.Is(err, zk.ErrBadVersion):
		t.watchAgain()
	case t.recordNeeds(recordToStore):
		t.giveUpRecord(err)
	default:
		t.noted(o.remarks) // as if it were written, since only Status reads a note
	}
}

// unanswered takes in a write that may or may not have been made. Its new tickets
// fail, and any nodes that they got are found and deleted.
func (w *write) unanswered(why error) {
	q := w.queue
	for _, o := range w.ops {
		t := o.ticket
		switch o.change {
		case createParent:
			q.parent = parentPresent
		case createNode:
			t.stage = unsure
			todo := q.todo()
			todo.unsure = append(todo.unsure, t)
			t.answerRelease(why)
		case deleteNode:
			t.fate = maybeDeleted
			t.answerRelease(why)
		default:
		}
	}
	w.failCreates(why)
	w.undo()
	q.stall()
}

func (w *write) failCreates(why error) {
	for _, o := range w.ops {
		if o.change == createNode {
			o.ticket.fail(why)
		}
	}
}

// undo puts a write's tickets back at the front of the backlog, in their order.
func (w *write) undo() {
	todo := w.queue.todo()
	newer := todo.writes
	todo.writes = nil
	for _, o := range w.ops {
		t := o.ticket
		if t == nil || o.change == checkAnchor {
			continue
		}
		if t.stage == creating {
			t.stage = unsent
		}
		if t.stage == unsent && t.intent == leaving {
			t.forget()
		}
		t.write()
	}
	todo.writes = append(todo.writes, newer...)
}
