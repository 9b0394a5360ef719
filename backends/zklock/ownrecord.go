package zklock

// This file writes the records of our own tickets. record.go reads everyone's.

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

// roundingMS makes up for rounding down both a record's hold and the server's mtime.
const roundingMS = 2

// ownRecord is the record of one of our tickets.
type ownRecord struct {
	need   recordNeed
	exists bool      // a guess: a wrong one costs a failed request
	until  time.Time // zero until Release says for how long to keep the lock
}

// recordNeed is what the next write of the ticket's node must also do.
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
	dir, acl := q.recordDir(), q.session.config.acl
	path := dir + t.node.path[len(q.path):]
	switch {
	case t.record.need == recordToDelete:
		w.add(deleteRecord, t, &zk.DeleteRequest{Path: path, Version: zksession.AnyVersion})
	case t.record.exists:
		w.add(updateRecord, t, &zk.SetDataRequest{Path: path, Data: t.recordNote(), Version: zksession.AnyVersion})
	default:
		if !q.hasRecordDir {
			q.hasRecordDir = true
			w.add(createRecordDir, t, &zk.CreateRequest{Path: dir, Acl: acl})
		}
		w.add(createRecord, t, &zk.CreateRequest{Path: path, Data: t.recordNote(), Acl: acl})
	}
}

func (t *ticket) recordNote() []byte {
	hold := t.request.MinHold
	if !t.record.until.IsZero() {
		hold = time.Until(t.record.until)
	}
	return t.session().recordNote(t.token, hold)
}

func (s *session) recordNote(token int64, hold time.Duration) []byte {
	p := s.config.process
	return encode(recordNote{Host: p.Host, PID: p.PID, Token: token, HoldMS: hold.Milliseconds() + roundingMS})
}

func (t *ticket) recordWritten() {
	t.record.exists = true
	if t.record.need == recordToStore {
		t.record.need = recordStored
	}
}

// recordRejected corrects the guess that made a write fail, if that is all it was.
func (t *ticket) recordRejected(c change, err error) {
	missing, exists := isMissing(err), errors.Is(err, zk.ErrNodeExists)
	switch {
	case c == deleteRecord: // it has gone, or else will expire
		t.record = nil
	case c == createRecordDir && exists: // hasRecordDir was set with the plan
	case c == createRecordDir && missing, c == createRecord && missing:
		t.queue().hasRecordDir = false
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
	s := t.session()
	err = explain(fmt.Errorf("writing the record for HoldAtLeast under %q: %w", s.config.recordRoot(), err))
	if t.stage != granted {
		t.fail(err)
		return
	}
	s.mu.later(func() {
		s.config.logger.Warn("distlock: HoldAtLeast will end with this process", "lock", t.request.Lock, "error", err)
	})
}
