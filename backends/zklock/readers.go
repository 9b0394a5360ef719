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
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

// uncounted is that difference: how many nodes other than counted readers a parent
// has ever had. Its zero value means unknown.
type uncounted struct {
	parent int64 // its czxid, as a new parent counts from zero
	nodes  int32
}

// crowd is a queue's part in the counting.
type crowd struct {
	readersOnlyAt uncounted // when a listing last had only readers
	counting      bool
}

// readerCount is a write's part in the counting.
type readerCount struct {
	onlyReaders   bool      // it creates no other node
	counted       bool      // it sets the parent's data, last of all
	readersOnlyAt uncounted // the queue's, when the write was planned
	after         uncounted // just after the write
	foundCrowd    bool      // its listing is long, and the parent's data is ours to set
}

// showsOnlyReaders reports whether the write's readers may enter without a listing.
func (c readerCount) showsOnlyReaders() bool { return c.counted && c.after == c.readersOnlyAt }

func (w *write) countReaders(readers int) {
	q := w.queue
	w.readers.counted, w.readers.readersOnlyAt = true, q.crowd.readersOnlyAt
	for range readers {
		w.add(countReader, nil, &zk.SetDataRequest{Path: q.path, Data: []byte(parentMark), Version: zksession.AnyVersion})
	}
}

// readCount takes the write's last node and the parent's Stat, and spares the write
// its listing if it can.
func (w *write) readCount(newest string, parent *zk.Stat) {
	w.readers.after = uncounted{parent.Czxid, w.queue.childAt(newest).sequence - parent.Version}
	if w.readers.showsOnlyReaders() {
		w.wantsListing = false
	}
}

func (w *write) fetchCrowd(conn *zk.Conn) {
	if w.readers.onlyReaders && len(w.children) > namesPerRequest {
		data, _, err := conn.Get(w.queue.path)
		w.readers.foundCrowd = err == nil && string(data) == parentMark
	}
}

// admitReaders follows a committed write. The readers that it grants are not
// placed: the listing lacks other sessions' readers, which matter to a writer.
func (w *write) admitReaders() {
	q := w.queue
	if w.children != nil {
		q.crowd.counting = w.readers.foundCrowd
		q.ruleOutRecords()
		if allReaders(w.children) && q.records == recordsKnown && !q.listing.hasRecords() {
			q.crowd.readersOnlyAt = w.readers.after
		}
	}
	if !w.readers.showsOnlyReaders() || !q.session.isUp() {
		return
	}
	for _, o := range w.ops {
		// A ticket with a MinHold needs its record first, which grantAll sees to.
		if o.change == createNode && o.ticket.isWaiting() && o.ticket.request.MinHold == 0 {
			o.ticket.grant()
		}
	}
}

func allReaders(children []child) bool {
	return !slices.ContainsFunc(children, func(c child) bool { return c.kind != mutexChild || c.limit != driver.Unlimited })
}
