package zklock

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

const (
	// namesPerRequest is how many names in a listing cost as much as one more request.
	namesPerRequest = 32
	// maxWatchesPerRead keeps a crowd of new waiters from holding up their queue.
	maxWatchesPerRead = 256
)

// read is a step that looks at the server for one queue.
type read struct {
	queue        *queue
	wantsSync    bool // to catch up with the leader first
	wantsListing bool
	wantsRecords bool
	wantsParent  bool // to see whether an idle queue may delete it
	looks        []look
	pings        []*ticket

	err           error // of any request but the looks
	children      []child
	records       []record
	parentIsSpare bool // it is distlock's, and empty
}

// look is a request about one node.
type look struct {
	node  *node
	watch bool

	err     error
	broken  bool
	version int32
}

func (r *read) isNeeded() bool {
	return r.wantsSync || r.wantsListing || r.wantsRecords || r.wantsParent || len(r.looks) > 0
}

// planRead returns what the head needs in order to be granted or woken. If it needs
// nothing more to be woken, it becomes q.blocked.
func (q *queue) planRead(head *ticket) read {
	todo := q.todo()
	r := read{wantsSync: len(todo.pings)+len(todo.unsure) > 0}
	switch {
	case len(todo.unsure) > 0, head != nil && !head.placed:
		r.wantsListing = true
	case head == nil || head == q.blocked:
	case q.listing.admits(head):
		r.wantsRecords = q.records != recordsKnown
	default:
		q.planBlockers(head, &r)
	}
	return r
}

func (q *queue) planBlockers(head *ticket, r *read) {
	nodes := q.withoutWatched(q.listing.blockers(head))
	// A single attempt is about to give up, and a watch could not be taken back.
	if len(nodes) == 0 || head.request.Try && q.wasJustListed() {
		q.blocked = head
		return
	}
	if q.othersLeft {
		// Nodes mostly go from the front, so find all that have gone in one step.
		nodes = q.withoutWatched(slices.Collect(q.listing.ahead.All()))
		if len(nodes)*namesPerRequest > q.listing.len() {
			r.wantsListing = true
			return
		}
	}
	for _, n := range nodes {
		r.looks = append(r.looks, look{node: n, watch: !q.othersLeft})
	}
}

// withoutWatched leaves out our own nodes and those whose deletion we would hear of.
// A watch that was set for an earlier listing is pointed at the present node.
func (q *queue) withoutWatched(nodes []*node) []*node {
	watches, left := q.session.watches, nodes[:0]
	for _, n := range nodes {
		switch {
		case n.ticket != nil:
		case watches[n.path] != nil:
			watches[n.path] = n
		default:
			left = append(left, n)
		}
	}
	return left
}

func (q *queue) startRead(plan read) {
	todo := q.todo()
	if len(plan.looks) > 0 {
		q.othersLeft = false
	}
	plan.addOwnWatches(take(&todo.watches, maxWatchesPerRead))
	if !plan.isNeeded() { // those tickets have left since they asked
		q.settle()
		return
	}
	for _, l := range plan.looks {
		if l.watch {
			q.session.watches[l.node.path] = l.node // the event may come before the answer does
		}
	}
	if plan.wantsRecords {
		q.records = recordsRequested
	}
	r := plan // copied, so that only a read that is sent is allocated
	r.queue, r.pings = q, todo.pings
	todo.pings = nil
	q.step, q.lastStep = reading, reading
	q.session.reader.Add(&r)
}

func (r *read) addOwnWatches(tickets []*ticket) {
	for _, t := range tickets {
		if t.watchState != watchQueued {
			continue
		}
		t.watchState = unwatched
		if t.stage != gone && t.intent != leaving {
			r.looks = append(r.looks, look{node: &t.node, watch: true})
		}
	}
}

func (s *session) sendReads(reads []*read) {
	zksession.Pipeline(len(reads), func(i int) {
		r := reads[i]
		r.send(s.server.Conn)
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.hasEnded() {
			r.apply()
		}
	})
}

func (r *read) send(conn *zk.Conn) {
	zksession.Pipeline(1+len(r.looks), func(i int) {
		if i == 0 {
			r.err = r.askAboutLock(conn)
		} else {
			r.looks[i-1].send(conn)
		}
	})
}

func (r *read) askAboutLock(conn *zk.Conn) (err error) {
	q := r.queue
	if r.wantsSync {
		if _, err = conn.Sync(q.path); err != nil {
			return err
		}
	}
	switch {
	case r.wantsListing:
		r.children, err = listChildren(conn, q.path)
	case r.wantsRecords:
		r.records, err = readRecords(conn, q.recordDir())
	case r.wantsParent: // after a fault, the parent is left to the server's reaper
		data, stat, err := conn.Get(q.path)
		r.parentIsSpare = err == nil && stat.NumChildren == 0 && string(data) == parentMark
	}
	return err
}

// listChildren takes a missing parent for an empty one.
func listChildren(conn *zk.Conn, path string) ([]child, error) {
	names, _, err := conn.Children(path)
	return parseChildren(names), ignoreMissing(err)
}

// send uses Get, since a watch set by Exists on a missing node would never fire.
func (l *look) send(conn *zk.Conn) {
	if !l.watch {
		_, _, l.err = conn.Get(l.node.path)
		return
	}
	data, stat, _, err := conn.GetW(l.node.path)
	l.err = err
	if err == nil && l.node.ticket != nil {
		n, _ := parseNote(data)
		l.broken, l.version = n.Broken, stat.Version
	}
}

func (r *read) apply() {
	q := r.queue
	fault := r.err
	for _, l := range r.looks {
		fault = cmp.Or(fault, l.apply(q))
	}
	switch {
	case r.err != nil:
	case r.wantsListing:
		q.findUnsure(r.children)
		q.relist(r.children)
	case r.wantsRecords && q.records == recordsRequested:
		q.takeRecords(r.records)
	case r.parentIsSpare:
		q.parent = parentOurs
	case r.wantsParent && q.tickets == 0:
		q.drop()
	}
	todo := q.todo()
	if fault == nil {
		todo.asking = append(todo.asking, r.pings...)
	} else {
		todo.pings = append(todo.pings, r.pings...)
		q.readFailed(fault)
	}
	q.endStep()
	if q.step == noStep && todo.isEmpty() {
		q.backlog = nil
	}
}

// apply returns the look's error, unless that only says that the node has gone.
func (l *look) apply(q *queue) error {
	n, t, watches := l.node, l.node.ticket, q.session.watches
	if l.watch && l.err != nil {
		delete(watches, n.path)
	}
	switch {
	case isMissing(l.err) && !l.watch: // this read was the search for others that left
		q.unlist(n)
	case isMissing(l.err):
		q.nodeGone(n)
	case l.err != nil:
		if t != nil {
			t.watch()
		}
		return l.err
	case t != nil && t.stage != gone:
		t.version = l.version
		if watches[n.path] != nil {
			t.watchState = watched
		}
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
	for head := q.listing.head(); head != nil; head = q.listing.head() {
		head.fail(err)
	}
	for _, t := range q.todo().unsure {
		t.answerRelease(err)
	}
}

// findUnsure decides the tickets whose creation got no answer. A node that is not
// listed can no longer appear: the listing came after a sync, and the server refuses
// what is left of an earlier connection.
func (q *queue) findUnsure(children []child) {
	todo := q.todo()
	for _, t := range todo.unsure {
		prefix := t.node.path[len(q.path)+1:]
		i := slices.IndexFunc(children, func(c child) bool { return strings.HasPrefix(c.name, prefix) })
		if i < 0 {
			t.forget()
			continue
		}
		t.node.path, t.stage = q.path+"/"+children[i].name, waiting
		t.write()
	}
	todo.unsure = nil
}
