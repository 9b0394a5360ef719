package zklock

import (
	"slices"

	"github.com/distlock/distlock/internal/list"
)

// node is a child of a lock's parent.
type node struct {
	place    list.Node[node]
	path     string // for a ticket not yet created, without the sequence number
	queue    *queue
	ticket   *ticket // nil for another session's node
	sequence int32
	limit    int32
	ahead    bool
	isRecord bool // it stands for a ticket whose node has gone
}

// line is a cached listing, in the server's order. It is split at the head: this
// session's first waiting ticket, and the only one that could be granted next.
//
// New nodes only ever join at the back. So a listing that has a ticket's node has
// all that will ever be ahead of it, and a stale one errs only by keeping nodes
// that have gone. That can delay a grant, and never give a wrong one.
type line struct {
	ahead  list.List[node] // nearest to the head first
	rest   list.List[node] // the head first
	limits []tally         // of the nodes ahead; nearly always one or two
}

type tally struct{ limit, count int32 }

func (l *line) len() int { return l.ahead.Len() + l.rest.Len() }

func (l *line) push(n *node) {
	n.ahead = false
	l.rest.Push(&n.place, n)
}

// pushRecord puts n ahead of every node.
func (l *line) pushRecord(n *node) {
	n.ahead = true
	l.ahead.Push(&n.place, n)
	l.count(n.limit, 1)
}

func (l *line) has(path string) bool {
	for _, nodes := range []*list.List[node]{&l.ahead, &l.rest} {
		for n := range nodes.All() {
			if n.path == path {
				return true
			}
		}
	}
	return false
}

func (l *line) back() *node {
	if l.rest.Len() > 0 {
		return l.rest.Back()
	}
	return l.ahead.Front()
}

func (l *line) remove(n *node) {
	if !n.ahead {
		l.rest.Remove(&n.place)
		return
	}
	l.ahead.Remove(&n.place)
	l.count(n.limit, -1)
}

// empty removes every node, and returns those of this session by path.
func (l *line) empty() map[string]*ticket {
	var own map[string]*ticket
	for n := l.back(); n != nil; n = l.back() {
		if l.remove(n); n.ticket != nil {
			if own == nil {
				own = map[string]*ticket{}
			}
			own[n.path] = n.ticket
		}
	}
	return own
}

func (l *line) count(limit, change int32) {
	i := slices.IndexFunc(l.limits, func(t tally) bool { return t.limit == limit })
	if i < 0 {
		l.limits = append(l.limits, tally{limit, change})
	} else if l.limits[i].count += change; l.limits[i].count == 0 {
		l.limits = slices.Delete(l.limits, i, i+1)
	}
}

// head returns the first waiting ticket, or nil.
func (l *line) head() *ticket {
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
func (l *line) capacity(head *ticket) int {
	limit := head.limit
	for _, t := range l.limits {
		limit = min(limit, t.limit)
	}
	return int(limit)
}

func (l *line) admits(head *ticket) bool { return l.ahead.Len() < l.capacity(head) }

// blockers returns the fewest nodes that keep the head out by themselves, so that
// it cannot be admitted until one of them goes. Nearer nodes are preferred: they
// go last, and fewer others watch them. For a mutex that is the predecessor.
func (l *line) blockers(head *ticket) []*node {
	capacity := l.capacity(head)
	var blockers []*node
	strict := int(head.limit) == capacity // whether the limit that binds is among them
	for n := range l.ahead.All() {
		if !strict && int(n.limit) == capacity {
			strict = true
		} else if !strict && len(blockers) == capacity-1 {
			continue
		}
		if blockers = append(blockers, n); len(blockers) == capacity {
			break
		}
	}
	return blockers
}
