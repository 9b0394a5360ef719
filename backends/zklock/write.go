package zklock

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
)

const (
	// maxChanges is the most tickets in one queue's write. New ones share the czxid,
	// and divide its tokens in the order of the queue.
	maxChanges = 64
	// opSize is more than an operation takes beside its path.
	opSize = 512
)

var (
	// errOverflow passes: while every new ticket fails, the queue empties.
	errOverflow    = errors.New("the lock's node has run out of sequence numbers, which start again once it is empty and deleted")
	errTokensSpent = fmt.Errorf("%w: the ensemble has had too many leaders for its zxids to fit a token", driver.ErrRefused)
)

// change is what a ticket's node needs.
type change uint8

const (
	noChange change = iota
	createNode
	updateNode
	deleteNode
	checkNode
	countReader
	createParent
	deleteParent
	createRecordDir
	createRecord
	updateRecord
	deleteRecord
)

func (t *ticket) change() change {
	switch {
	case t.stage == unsent:
		return createNode
	case t.stage != waiting && t.stage != granted:
		return noChange
	case t.leaving:
		return deleteNode
	case (t.wanted != t.stored || t.recordNeeds(recordToStore)) && !t.broken:
		return updateNode
	}
	return noChange
}

// write is a step that changes one queue's nodes, all or none.
type write struct {
	queue   *queue
	ops     []op
	creates int32
	fresh   bool // it creates the parent, so no node can be ahead of its own
	// anchor is our node at the back of the line. If it still exists and a new node
	// gets the next number, the line is complete without a listing.
	anchor *ticket

	list      bool // a listing is sure to be needed, so it is fetched at once
	children  []child
	changedAt int64 // the zxid of the last change to the children
	// records are fetched beside the listing, and only if the index cannot rule them out.
	records    []record
	hasRecords bool
	readerCount
}

type op struct {
	change  change
	ticket  *ticket
	remarks remarks
	request any    // for zk.Conn.Multi
	path    string // of the new node, once it is known
}

func (w *write) size() int { return len(w.ops) * (len(w.queue.path) + opSize) }

func (w *write) add(c change, t *ticket, request any) {
	o := op{change: c, ticket: t, request: request}
	if t != nil {
		o.remarks = t.wanted
	}
	w.ops = append(w.ops, o)
}

// planWrite runs at the last moment, so that a release and the next claim often go together.
func (q *queue) planWrite() *write {
	w := &write{queue: q}
	if q.sweeping && q.parent == parentOurs {
		w.add(deleteParent, nil, &zk.DeleteRequest{Path: q.path, Version: -1})
		return w
	}
	var created []*ticket
	for _, t := range take(&q.writes, min(maxChanges, maxMultiSize/4/(len(q.path)+opSize))) {
		t.toWrite = false
		switch t.change() {
		case createNode:
			created = append(created, t)
		case updateNode:
			w.planRecord(t)
			// The version keeps this from overwriting Break's mark.
			w.add(updateNode, t, &zk.SetDataRequest{Path: t.path, Data: t.note(), Version: t.version})
		case deleteNode:
			w.planRecord(t)
			w.add(deleteNode, t, &zk.DeleteRequest{Path: t.path, Version: -1})
		default:
		}
	}
	if len(created) > 0 {
		w.planCreates(created)
	}
	return w
}

func (w *write) planCreates(tickets []*ticket) {
	q := w.queue
	w.onlyReaders = !slices.ContainsFunc(tickets, func(t *ticket) bool { return t.limit != driver.Unlimited })
	counting := w.onlyReaders && q.crowded && q.parent != parentAbsent
	switch back := q.line.back(); {
	case q.parent == parentAbsent:
		w.fresh = true
		w.add(createParent, nil, &zk.CreateRequest{Path: q.path, Data: []byte(parentMark), Acl: q.acl, Flags: zk.FlagContainer})
	case !counting && q.line.len() > namesPerRequest && back.ticket != nil && back.ticket.placed && !back.ticket.dismissed:
		w.anchor = back.ticket
		w.add(checkNode, w.anchor, &zk.CheckVersionRequest{Path: back.path, Version: -1})
	default:
		w.list = q.line.head() == nil
	}
	share := int32(1 << tokenShift / len(tickets))
	for _, t := range tickets {
		t.stage, t.token, t.spare = creating, int64(w.creates*share), uint16(share-1)
		w.creates++
		w.add(createNode, t, &zk.CreateRequest{Path: t.path, Data: t.note(), Acl: q.acl, Flags: zk.FlagEphemeralSequential})
	}
	if counting {
		w.countReaders()
	}
}

func (t *ticket) note() []byte {
	p := t.queue.process
	offset := int32(t.token & (1<<tokenShift - 1))
	return encode(note{Host: p.Host, PID: p.PID, Offset: offset, remarks: t.wanted})
}

// committed takes in a write that the server has made at zxid.
func (w *write) committed(zxid int64) {
	q, previous := w.queue, w.anchor
	for _, o := range w.ops {
		switch t := o.ticket; o.change {
		case createParent:
			q.parent, q.exhausted, q.crowded = parentOurs, false, false
			q.forgetRecords()
		case deleteParent:
			q.parent = parentAbsent
		case createNode:
			t.stored = o.remarks
			t.created(o.path, zxid)
			t.placed = w.fresh || previous != nil && previous.placed && previous.sequence+1 == t.sequence
			previous = t
		case updateNode:
			t.version++
			t.seenAt = q.epoch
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
	// A node that went while the records were being read may have left one unseen.
	if w.hasRecords && (w.fresh || w.changedAt == zxid) {
		q.takeRecords(w.records)
	}
	w.admitReaders()
}

func (t *ticket) created(path string, zxid int64) {
	q := t.queue
	c := parseChild(path[len(q.path)+1:])
	t.stage, t.path, t.sequence, t.seenAt = waiting, path, c.sequence, q.epoch
	t.token += zxid << tokenShift
	t.waited = -time.Since(q.born)
	q.line.push(&t.node)
	q.asking = append(q.asking, t)
	if c.kind != mutexChild || c.sequence >= q.sequenceLimit {
		q.exhausted = true
		t.fail(errOverflow)
	}
	if err := q.checkSettled(); err != nil {
		t.fail(err)
	}
	if zxid > math.MaxInt64>>tokenShift {
		t.fail(errTokensSpent)
	}
	t.write()
}

func (t *ticket) noted(r remarks) {
	if t.stored = r; r.Kept && !t.leaving {
		t.answerRelease(nil)
	}
	t.write()
}

// undo takes in a write that was not made, and puts its tickets back in their order.
func (w *write) undo() {
	q := w.queue
	later := q.writes
	q.writes = nil
	for _, o := range w.ops {
		if t := o.ticket; t != nil && o.change != checkNode {
			if t.stage == creating {
				t.stage = unsent
			}
			if t.leaving {
				t.leave()
			}
			t.write()
		}
	}
	q.writes = append(q.writes, later...)
}

// rejected takes in a write that was not made because of one operation.
func (w *write) rejected(o op, err error) {
	w.undo()
	q, t := w.queue, o.ticket
	missing := errors.Is(err, zk.ErrNoNode)
	switch {
	case o.change == deleteParent:
		if q.parent = parentPresent; missing || q.tickets == 0 {
			q.parent = parentAbsent // or in others' hands, which is no concern of an idle queue
		}
	case o.change >= createRecordDir:
		t.recordRejected(o.change, err)
	case o.change == countReader:
		q.crowded = false
	case o.change == createParent && errors.Is(err, zk.ErrNodeExists):
		q.parent = parentPresent
	case o.change == createParent && missing: // the root, which has since been made again
	case o.change == createNode && missing && !w.fresh:
		q.parent = parentAbsent
	case o.change == createParent || o.change == createNode:
		w.failCreates(explain(fmt.Errorf("creating a node under %q: %w", q.path, err)))
	case missing && t.leaving:
		t.missed = t.stage == granted && !t.retried && !t.stored.Kept
		t.forget()
	case missing:
		t.vanish(errDeleted)
	case o.change == checkNode:
		t.placed = false // so that it is no anchor next time
	case o.change == deleteNode:
		t.answerRelease(fmt.Errorf("deleting %q: %w", t.path, err))
		q.stall()
	case errors.Is(err, zk.ErrBadVersion):
		t.watched = false
		t.watch()
	case t.recordNeeds(recordToStore):
		t.giveUpRecord(err)
	default:
		t.noted(o.remarks) // only Status is the worse for it
	}
}

func (w *write) failCreates(why error) {
	for _, o := range w.ops {
		if o.change == createNode {
			o.ticket.fail(why)
		}
	}
}

// unanswered takes in a write that may or may not have been made. Its new tickets
// fail, and any nodes that they got are found and deleted.
func (w *write) unanswered(why error) {
	q := w.queue
	for _, o := range w.ops {
		switch t := o.ticket; o.change {
		case createParent:
			q.parent = parentPresent
		case createNode:
			t.stage = unsure
			q.unsure = append(q.unsure, t)
			t.answerRelease(why)
		case deleteNode:
			t.retried = true
			t.answerRelease(why)
		default:
		}
	}
	w.failCreates(why)
	w.undo()
	q.stall()
}
