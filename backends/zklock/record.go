package zklock

// A ticket's node dies with its session, so a ticket that HoldAtLeast may keep also
// has a record: a persistent node, outside the lock's path, with the same name.
//
// While the node exists, it alone counts. Once it has gone, the record takes its
// place ahead of every waiter until it expires, by the server's clock.

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

// record is a record as anyone can read it from the server.
type record struct {
	child
	recordNote
	stat *zk.Stat
}

func (r record) expiry() time.Time { return time.UnixMilli(r.stat.Mtime + r.HoldMS) }

func (r record) hasExpired(now time.Time) bool { return !now.Before(r.expiry()) }

// readRecords returns the records under dir, expired or not.
func readRecords(conn *zk.Conn, dir string) ([]record, error) {
	children, err := listChildren(conn, dir)
	if err != nil {
		return nil, err
	}
	records, errs := make([]record, len(children)), make([]error, len(children))
	zksession.Pipeline(len(children), func(i int) {
		data, stat, err := conn.Get(dir + "/" + children[i].name)
		if err == nil {
			records[i] = record{children[i], parseRecordNote(data), stat}
		}
		errs[i] = ignoreMissing(err)
	})
	return slices.DeleteFunc(records, func(r record) bool { return r.stat == nil }), cmp.Or(errs...)
}

// standing returns the records that hold the lock at now: those that have not
// expired, and whose tickets have no node left.
func standing(records []record, now time.Time, hasNode func(name string) bool) []record {
	return slices.DeleteFunc(records, func(r record) bool {
		return !r.isTicket() || r.hasExpired(now) || hasNode(r.name)
	})
}

// recordsState says whether a queue's listing shows the records that hold its lock.
//
//	from       to         when                                             in
//	any        unknown    a node is unlisted, and may have left a record   unlist
//	any        unknown    there is a new listing, or a record has expired  forgetRecords
//	unknown    requested  the head needs only them                         startRead
//	requested  known      they are read                                    takeRecords
//	any        known      the index or a write's fetch gives them          takeRecords
type recordsState uint8

const (
	recordsUnknown recordsState = iota
	recordsRequested
	recordsKnown
)

func (q *queue) recordDir() string { return q.session.config.recordDir(q.name()) }

// ruleOutRecords makes the records known if the index shows that there are none, as
// it nearly always does.
func (q *queue) ruleOutRecords() {
	if q.records != recordsKnown && !q.session.index.mayHave(q.name()) {
		q.takeRecords(nil)
	}
}

// takeRecords puts the records that hold the lock at the front of the listing, where
// they are counted and watched like other sessions' nodes.
func (q *queue) takeRecords(records []record) {
	q.forgetRecords()
	q.records = recordsKnown
	if len(records) == 0 {
		return
	}
	s := q.session
	hasNode := func(name string) bool { return q.listing.has(q.path + "/" + name) }
	for _, r := range standing(records, s.server.Now(), hasNode) {
		q.listing.pushRecord(&node{path: q.recordDir() + "/" + r.name, queue: q, limit: r.limit, isRecord: true})
		q.blocked = nil
		if first, ok := s.chores.expiries[q]; !ok || r.expiry().Before(first) {
			s.chores.expiries[q] = r.expiry()
		}
	}
}

// forgetRecords takes the records out of the listing, to be read again when needed.
func (q *queue) forgetRecords() {
	for q.listing.hasRecords() {
		q.unlist(q.listing.ahead.Back())
	}
	q.records = recordsUnknown
	delete(q.session.chores.expiries, q)
}
