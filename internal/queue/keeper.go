package queue

import (
	"container/heap"
	"sync"
	"time"
)

// keeper is the one timer behind every lease of a Table. Its mutex is taken
// inside a shard's, never around one.
type keeper struct {
	table *Table

	mu      sync.Mutex
	tickets byDue
	timer   *time.Timer
	firesAt moment // zero if the timer is not running
}

// set has tick called on t at the given moment.
func (k *keeper) set(t *ticket, due moment) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.due = due; t.index == 0 {
		heap.Push(&k.tickets, t)
	} else {
		heap.Fix(&k.tickets, t.index-1)
	}
	k.arm()
}

// remove leaves the timer running: most locks are held briefly, and one idle
// firing costs less than a reset for each of them.
func (k *keeper) remove(t *ticket) {
	if t.ttl == 0 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.index > 0 {
		heap.Remove(&k.tickets, t.index-1)
	}
}

func (k *keeper) arm() {
	if len(k.tickets) == 0 || k.firesAt != 0 && k.firesAt <= k.tickets[0].due {
		return
	}
	k.firesAt = k.tickets[0].due
	if wait := k.firesAt - k.table.now(); k.timer == nil {
		k.timer = time.AfterFunc(wait, k.fire)
	} else {
		k.timer.Reset(wait)
	}
}

// fire arms the timer before it serves the tickets, so that a slow logger or
// backend behind one tick cannot hold up a later deadline.
func (k *keeper) fire() {
	var due []*ticket
	k.mu.Lock()
	for now := k.table.now(); len(k.tickets) > 0 && k.tickets[0].due <= now; {
		due = append(due, k.tickets[0])
		heap.Pop(&k.tickets)
	}
	k.firesAt = 0
	k.arm()
	k.mu.Unlock()
	for _, t := range due {
		t.tick()
	}
}

func (k *keeper) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
	}
}

// byDue is a heap.Interface.
type byDue []*ticket

func (b byDue) Len() int           { return len(b) }
func (b byDue) Less(i, j int) bool { return b[i].due < b[j].due }

func (b byDue) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].index, b[j].index = i+1, j+1
}

func (b *byDue) Push(value any) {
	t, _ := value.(*ticket)
	*b = append(*b, t)
	t.index = len(*b)
}

func (b *byDue) Pop() any {
	last := len(*b) - 1
	t := (*b)[last]
	(*b)[last], t.index = nil, 0
	*b = (*b)[:last]
	return t
}
