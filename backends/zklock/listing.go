package zklock

import (
	"slices"

	"github.com/distlock/distlock/internal/list"
)

// node is a child of a lock's parent, or a record that stands in for one.
type node struct {
	place    list.Node[node]
	path     string // for a ticket not yet created, without the sequence number
	queue    *queue
	ticket   *ticket // nil for another session's node
	sequence int32
	limit    int32
	ahead    bool // of the head
	isRecord bool
}

func (n *node) isListed() bool { return n.place.Linked() }

// listing is a lock's nodes as last seen, in order. It is split at the head: this
// session's first waiting ticket, and the only one that could be granted next.
//
// New nodes only ever join at the back. So a listing that has a ticket's node has
// all that will ever be ahead of it, and a stale one errs only by keeping nodes
// that have gone. That can delay a grant, and never give a wrong one.
type listing struct {
	ahead  list.List[node] // nearest to the head first
	rest   list.List[node] // the head first
	limits []limitCount    // of the nodes ahead; nearly always one or two
}

type limitCount struct{ limit, count int32 }

func (l *listing) len() int { return l.ahead.Len() + l.rest.Len() }

func (l *listing) push(n *node) {
	n.ahead = false
	l.rest.Push(&n.place, n)
}

// pushRecord puts n ahead of every node.
func (l *listing) pushRecord(n *node) {
	n.ahead = true
	l.ahead.Push(&n.place, n)
	l.count(n.limit, 1)
}

func (l *listing) hasRecords() bool {
	first := l.ahead.Back()
	return first != nil && first.isRecord
}

func (l *listing) has(path string) bool {
	for _, nodes := range []*list.List[node]{&l.ahead, &l.rest} {
		for n := range nodes.All() {
			if n.path == path {
				return true
			}
		}
	}
	return false
}

func (l *listing) back() *node {
	if l.rest.Len() > 0 {
		return l.rest.Back()
	}
	return l.ahead.Front()
}

func (l *listing) remove(n *node) {
	if !n.ahead {
		l.rest.Remove(&n.place)
		return
	}
	l.ahead.Remove(&n.place)
	l.count(n.limit, -1)
}

// clear removes every node, and returns those of this session by path.
func (l *listing) clear() map[string]*ticket {
	var own map[string]*ticket
	for n := l.back(); n != nil; n = l.back() {
		l.remove(n)
		if n.ticket == nil {
			continue
		}
		if own == nil {
			own = map[string]*ticket{}
		}
		own[n.path] = n.ticket
	}
	return own
}

func (l *listing) count(limit, change int32) {
	i := slices.IndexFunc(l.limits, func(t limitCount) bool { return t.limit == limit })
	if i < 0 {
		l.limits = append(l.limits, limitCount{limit, change})
		return
	}
	l.limits[i].count += change
	if l.limits[i].count == 0 {
		l.limits = slices.Delete(l.limits, i, i+1)
	}
}

// head returns the first waiting ticket, or nil, and moves the split there.
func (l *listing) head() *ticket {
	for n := range l.rest.All() {
		if n.ticket != nil && n.ticket.isWaiting() {
			return n.ticket
		}
		l.rest.Remove(&n.place)
		l.ahead.PushFront(&n.place, n)
		n.ahead = true
		l.count(n.limit, 1)
	}
	return nil
}

// capacity returns the most holders that the head and all ahead of it tolerate.
func (l *listing) capacity(head *ticket) int {
	limit := head.node.limit
	for _, t := range l.limits {
		limit = min(limit, t.limit)
	}
	return int(limit)
}

func (l *listing) admits(head *ticket) bool { return l.ahead.Len() < l.capacity(head) }

// blockers returns the fewest nodes that keep the head out by themselves, so that
// it cannot be admitted until one of them goes. Nearer nodes are preferred: they
// go last, and fewer others watch them. For a mutex that is the predecessor.
func (l *listing) blockers(head *ticket) []*node {
	capacity := l.capacity(head)
	var blockers []*node
	// They keep it out only if the limit that binds is the head's, or among them.
	haveLimit := int(head.node.limit) == capacity
	for n := range l.ahead.All() {
		haveLimit = haveLimit || int(n.limit) == capacity
		lastPlace := len(blockers) == capacity-1
		if lastPlace && !haveLimit {
			continue
		}
		blockers = append(blockers, n)
		if lastPlace {
			break
		}
	}
	return blockers
}
