package zklock

// A ticket's node dies with its session, so a ticket that HoldAtLeast may keep also
// has a record: a persistent node, outside the lock's path, with the same name.
//
// While the node exists, it alone counts. Once it has gone, the record takes its
// place ahead of every waiter until it expires, by the server's clock.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// record is a record as anyone can read it from the server.
type record struct {
	child
	recordNote
	stat *zk.Stat
}

func (r record) expiry() time.Time { return time.UnixMilli(r.stat.Mtime + r.HoldMS) }

// readRecords returns the records under dir, expired or not.
func readRecords(conn *zk.Conn, dir string) ([]record, error) {
	children, err := listChildren(conn, dir)
	if err != nil {
		return nil, err
	}
	records, errs := make([]record, len(children)), make([]error, len(children))
	pipeline(len(children), func(i int) {
		data, stat, err := conn.Get(dir + "/" + children[i].name)
		if err == nil {
			records[i] = record{children[i], parseRecordNote(data), stat}
		}
		errs[i] = ignore(err, zk.ErrNoNode)
	})
	return slices.DeleteFunc(records, func(r record) bool { return r.stat == nil }), cmp.Or(errs...)
}

// standing returns the records that hold the lock at now: those that have not
// expired, and whose tickets have no node left.
func standing(records []record, now time.Time, hasNode func(name string) bool) []record {
	return slices.DeleteFunc(records, func(r record) bool {
		return !r.isTicket() || !now.Before(r.expiry()) || hasNode(r.name)
	})
}

// recordsState says whether a queue's line shows the records that hold its lock.
// Any node that leaves the line may have left one behind.
type recordsState uint8

const (
	recordsUnknown recordsState = iota
	recordsRequested
	recordsKnown
)

// knowsRecords reports whether the line has every record that holds the lock.
// Usually the index shows that there is none.
func (q *queue) knowsRecords() bool {
	if q.records != recordsKnown && !q.index.mayHave(q.name()) {
		q.takeRecords(nil)
	}
	return q.records == recordsKnown
}

// takeRecords puts the records that hold the lock at the front of the line, where
// they are counted and watched like other sessions' nodes.
func (q *queue) takeRecords(records []record) {
	q.forgetRecords()
	q.records = recordsKnown
	if len(records) == 0 {
		return
	}
	hasNode := func(name string) bool { return q.line.has(q.path + "/" + name) }
	for _, r := range standing(records, q.clock.now(), hasNode) {
		q.line.pushRecord(&node{path: q.recordDir(q.name()) + "/" + r.name, queue: q, limit: r.limit, isRecord: true})
		q.blocked = nil
		if first, ok := q.expiries[q]; !ok || r.expiry().Before(first) {
			q.expiries[q] = r.expiry()
		}
	}
}

// forgetRecords takes the records out of the line, to be read again when needed.
func (q *queue) forgetRecords() {
	for n := q.line.ahead.Back(); n != nil && n.isRecord; n = q.line.ahead.Back() {
		q.unlink(n)
	}
	q.records = recordsUnknown
	delete(q.expiries, q)
}

// ownRecord is the record of one of our tickets.
type ownRecord struct {
	need   recordNeed
	exists bool      // a guess: a wrong one costs a failed request
	until  time.Time // zero until Release says for how long to keep the lock
}

type recordNeed uint8

const (
	recordStored recordNeed = iota
	recordToStore
	recordToDelete
)

func (t *ticket) recordNeeds(need recordNeed) bool { return t.record != nil && t.record.need == need }

// storeRecord has the ticket's record written, to last until the given time or
// else for the ticket's MinHold.
func (t *ticket) storeRecord(until time.Time) {
	if t.record == nil {
		t.record = new(ownRecord)
	}
	t.record.need, t.record.until = recordToStore, until
	t.write()
}

// planRecord adds what t's record needs to the write that changes t's node.
func (w *write) planRecord(t *ticket) {
	if t.record == nil || t.record.need == recordStored {
		return
	}
	q := w.queue
	dir := q.recordDir(q.name())
	path := dir + t.path[len(q.path):]
	switch {
	case t.record.need == recordToDelete:
		w.add(deleteRecord, t, &zk.DeleteRequest{Path: path, Version: -1})
	case t.record.exists:
		w.add(updateRecord, t, &zk.SetDataRequest{Path: path, Data: t.recordNote(), Version: -1})
	default:
		if !q.hasRecordDir {
			q.hasRecordDir = true
			w.add(createRecordDir, t, &zk.CreateRequest{Path: dir, Acl: q.acl})
		}
		w.add(createRecord, t, &zk.CreateRequest{Path: path, Data: t.recordNote(), Acl: q.acl})
	}
}

func (t *ticket) recordNote() []byte {
	hold := t.MinHold
	if !t.record.until.IsZero() {
		hold = time.Until(t.record.until)
	}
	p := t.queue.process
	// One millisecond makes up for rounding this down, and one for the server's mtime.
	return encode(recordNote{Host: p.Host, PID: p.PID, Token: t.token, HoldMS: hold.Milliseconds() + 2})
}

func (t *ticket) recordWritten() {
	t.record.exists = true
	if t.record.need == recordToStore {
		t.record.need = recordStored
	}
}

// recordRejected corrects the guess that made a write fail, if that is all it was.
func (t *ticket) recordRejected(c change, err error) {
	missing, exists := errors.Is(err, zk.ErrNoNode), errors.Is(err, zk.ErrNodeExists)
	switch {
	case c == deleteRecord: // it has gone, or else will expire
		t.record = nil
	case c == createRecordDir && exists:
	case c == createRecordDir && missing, c == createRecord && missing:
		t.queue.hasRecordDir = false
	case c == createRecord && exists, c == updateRecord && missing:
		t.record.exists = exists
	default:
		t.giveUpRecord(err)
	}
}

// giveUpRecord refuses a ticket whose record cannot be written. One that already
// holds the lock keeps it for as long as its session lives.
func (t *ticket) giveUpRecord(err error) {
	t.record = nil
	s := t.queue.session
	err = explain(fmt.Errorf("writing the record for HoldAtLeast under %q: %w", s.recordRoot(), err))
	if t.stage != granted {
		t.fail(err)
		return
	}
	s.later(func() {
		s.logger.Warn("distlock: HoldAtLeast will end with this process", "lock", t.Lock, "error", err)
	})
}

// makeRecordRoot gives the node the root's ACL as well as ours, so that every user
// who can take locks under the root can also keep them.
func (s *session) makeRecordRoot() error {
	acl, _, err := s.conn.GetACL(s.rootPath())
	if err != nil {
		return err
	}
	return s.makePath(s.recordRoot(), append(acl, s.acl...))
}
