package zklock

// A new reader must know that no writer is ahead of it, and among thousands of
// readers from many processes a listing for each would be quadratic.
//
// So once a lock is crowded, each reader's Multi also sets the parent's data, which
// raises its version. Sequence numbers count all nodes and the version only those
// readers, so their difference changes when any other node is made, Curator's too.
// If it is as it was before a listing that had only readers, there are only readers.

import (
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
)

// census says how many nodes other than counted readers a parent has ever had.
// The zero census is unknown.
type census struct {
	parent int64 // its czxid, as a new parent counts from zero
	others int32
}

// readerCount is a write's part in the counting.
type readerCount struct {
	onlyReaders bool   // are created
	counted     bool   // the write sets the parent's data, last of all
	calm        census // the queue's, when the write was planned
	census      census // just after the write
	crowded     bool   // by the write's listing, under a parent whose data is ours to set
}

func (w *write) countReaders() {
	q := w.queue
	w.counted, w.calm = true, q.calm
	for range w.creates {
		w.add(countReader, nil, &zk.SetDataRequest{Path: q.path, Data: []byte(parentMark), Version: -1})
	}
}

// takeCensus spares the write its listing if it can.
func (w *write) takeCensus(newest string, parent *zk.Stat) {
	w.census = census{parent.Czxid, parseChild(newest[len(w.queue.path)+1:]).sequence - parent.Version}
	w.list = w.list && w.census != w.calm
}

func (w *write) checkCrowd(conn *zk.Conn) {
	if w.onlyReaders && len(w.children) > namesPerRequest {
		data, _, err := conn.Get(w.queue.path)
		w.crowded = err == nil && string(data) == parentMark
	}
}

// admitReaders follows a committed write. The readers that it grants are not
// placed: the line lacks other sessions' readers, which matter to a writer.
func (w *write) admitReaders() {
	q := w.queue
	if w.children != nil {
		q.crowded = w.crowded
		others := slices.ContainsFunc(w.children, func(c child) bool { return c.kind != mutexChild || c.limit != driver.Unlimited })
		if !others && q.knowsRecords() && q.line.len() == len(w.children) {
			q.calm = w.census
		}
	}
	if !w.counted || w.census != w.calm || !q.up {
		return
	}
	for _, o := range w.ops {
		if o.change == createNode && o.ticket.isWaiting() && o.ticket.MinHold == 0 {
			o.ticket.grant()
		}
	}
}
