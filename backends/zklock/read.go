package zklock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

const (
	// namesPerRequest is how many names in a listing cost as much as one more request.
	namesPerRequest = 32
	// maxWatchesPerRead keeps a crowd of new waiters from holding up their queue.
	maxWatchesPerRead = 256
)

// read is a step that looks at the server for one queue.
type read struct {
	queue   *queue
	sync    bool // first catch up with the leader
	list    bool
	parent  bool // see whether the parent is ours and empty
	records bool
	looks   []look
	pings   []*ticket

	err       error // of the sync, the listing or the parent
	children  []child
	found     []record
	sweepable bool
}

// look is a request about one node.
type look struct {
	node  *node
	watch bool

	err     error
	broken  bool
	version int32
}

func (r *read) needed() bool { return r.sync || r.list || r.parent || r.records || len(r.looks) > 0 }

// planRead returns what the head needs in order to be granted or woken.
func (q *queue) planRead(head *ticket) read {
	r := read{sync: len(q.pings)+len(q.unsure) > 0, list: len(q.unsure) > 0 || head != nil && !head.placed}
	if r.list || head == nil || head == q.blocked {
		return r
	}
	if q.line.admits(head) {
		r.records = q.records != recordsKnown
		return r
	}
	unwatched := slices.DeleteFunc(q.line.blockers(head), q.isWatched)
	if len(unwatched) == 0 || head.Try && q.justListed() {
		q.blocked = head
		return r
	}
	if q.stale {
		// Nodes mostly go from the front, so find all that have gone in one step.
		unwatched = slices.DeleteFunc(slices.Collect(q.line.ahead.All()), q.isWatched)
		if r.list = len(unwatched)*namesPerRequest > q.line.len(); r.list {
			return r
		}
	}
	for _, n := range unwatched {
		r.looks = append(r.looks, look{node: n, watch: !q.stale})
	}
	return r
}

// isWatched reports whether we would hear of n's deletion. It points a watch that
// was set for an earlier listing at n.
func (q *queue) isWatched(n *node) bool {
	if n.ticket != nil {
		return true
	}
	if q.watches[n.path] == nil {
		return false
	}
	q.watches[n.path] = n
	return true
}

func (q *queue) startRead(r read) {
	if len(r.looks) > 0 {
		q.stale = false
	}
	for _, t := range take(&q.toWatch, maxWatchesPerRead) {
		if t.toWatch = false; t.stage != gone && !t.leaving && !t.watched {
			r.looks = append(r.looks, look{node: &t.node, watch: true})
		}
	}
	for _, l := range r.looks {
		if l.watch {
			q.watches[l.node.path] = l.node // the event may come before the answer does
		}
	}
	switch {
	case r.needed():
		if r.records {
			q.records = recordsRequested
		}
		step := r
		step.queue, step.pings, q.pings = q, q.pings, nil
		q.busy, q.wroteLast = true, false
		q.reader.Add(&step)
	case len(q.toWatch)+len(q.writes) > 0:
		q.settle()
	}
}

func (s *session) sendReads(reads []*read) {
	pipeline(len(reads), func(i int) {
		r := reads[i]
		r.send(s.conn)
		s.mu.Lock()
		defer s.unlock()
		if s.ended == nil {
			r.apply()
		}
	})
}

func (r *read) send(conn *zk.Conn) {
	pipeline(1+len(r.looks), func(i int) {
		if i == 0 {
			r.err = r.askParent(conn)
		} else {
			r.looks[i-1].send(conn)
		}
	})
}

func (r *read) askParent(conn *zk.Conn) (err error) {
	if r.sync {
		_, err = conn.Sync(r.queue.path)
	}
	if r.list && err == nil {
		r.children, err = listChildren(conn, r.queue.path)
	}
	if r.records && err == nil {
		r.found, err = readRecords(conn, r.queue.recordDir(r.queue.name()))
	}
	if r.parent {
		data, stat, err := conn.Get(r.queue.path)
		r.sweepable = err == nil && stat.NumChildren == 0 && string(data) == parentMark
	}
	return err
}

// listChildren takes a missing parent for an empty one.
func listChildren(conn *zk.Conn, path string) ([]child, error) {
	names, _, err := conn.Children(path)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	return parseChildren(names), err
}

// send uses Get, since a watch set by Exists on a missing node would never fire.
func (l *look) send(conn *zk.Conn) {
	if !l.watch {
		_, _, l.err = conn.Get(l.node.path)
		return
	}
	data, stat, _, err := conn.GetW(l.node.path)
	if l.err = err; err == nil && l.node.ticket != nil {
		n, _ := parseNote(data)
		l.broken, l.version = n.Broken, stat.Version
	}
}

func (r *read) apply() {
	q := r.queue
	q.busy = false
	fault := r.err
	for _, l := range r.looks {
		fault = cmp.Or(fault, l.apply(q))
	}
	switch {
	case r.err != nil:
	case r.list:
		q.findUnsure(r.children)
		q.relist(r.children)
	case r.records && q.records == recordsRequested:
		q.takeRecords(r.found)
	case r.sweepable:
		q.parent = parentOurs
	case r.parent && q.tickets == 0:
		q.drop()
	}
	if fault == nil {
		q.asking = append(q.asking, r.pings...)
	} else {
		q.pings = append(q.pings, r.pings...)
		q.readFailed(fault)
	}
	q.settle()
	q.shedBacklog()
}

func (l *look) apply(q *queue) error {
	n, t := l.node, l.node.ticket
	if l.watch && l.err != nil {
		delete(q.watches, n.path)
	}
	switch {
	case errors.Is(l.err, zk.ErrNoNode) && !l.watch:
		q.unlink(n)
	case errors.Is(l.err, zk.ErrNoNode):
		q.nodeGone(n)
	case l.err != nil:
		if t != nil {
			t.watch()
		}
		return l.err
	case t != nil && t.stage != gone:
		t.version, t.watched = l.version, q.watches[n.path] != nil
		if l.broken {
			t.markBroken()
		}
	}
	return nil
}

func (q *queue) readFailed(err error) {
	q.stall()
	if !isRefusal(err) {
		return
	}
	err = explain(fmt.Errorf("reading under %q: %w", q.path, err))
	for head := q.line.head(); head != nil; head = q.line.head() {
		head.fail(err)
	}
	for _, t := range q.unsure {
		t.answerRelease(err)
	}
}

// findUnsure settles the tickets whose creation got no answer. The listing came
// after a sync, and the server refuses what is left of an earlier connection.
func (q *queue) findUnsure(children []child) {
	for _, t := range q.unsure {
		prefix := t.path[len(q.path)+1:]
		i := slices.IndexFunc(children, func(c child) bool { return strings.HasPrefix(c.name, prefix) })
		if i < 0 {
			t.forget()
			continue
		}
		t.path, t.stage = q.path+"/"+children[i].name, waiting
		t.write()
	}
	q.unsure = nil
}

// take removes up to n items from the front of *items.
func take[T any](items *[]T, n int) []T {
	all := *items
	if len(all) <= n {
		*items = nil
		return all
	}
	*items = all[n:]
	return all[:n:n]
}
