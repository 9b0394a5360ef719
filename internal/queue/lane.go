package queue

import (
	"errors"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/list"
)

const (
	// An answer this recent shows that the server is alive, so that a crowd of
	// callers who give up costs ten questions a second at most.
	freshAnswer = 100 * time.Millisecond
	// censusPeriod is how often the store hears of a changed number of waiters.
	censusPeriod = 500 * time.Millisecond
)

// queue is everything that a Locker has on one lock.
type queue struct {
	name    string
	waiters int
	lanes   list.List[lane] // those that callers share come first
	first   lane            // saves the usual queue an allocation
}

func (s *shard) newQueue(name string) *queue {
	if s.queues == nil {
		s.queues = map[string]*queue{}
	}
	q := &queue{name: name, first: lane{shard: s}}
	s.queues[name] = q
	return q
}

// isPrivate reports whether each caller needs a ticket of its own: for its place
// in the store's order, or because the ticket outlasts it.
func (m Mode) isPrivate() bool { return m.Fair || m.MinHold > 0 }

// lane returns the lane in which a caller with this mode waits.
func (q *queue) lane(mode Mode) *lane {
	if !mode.isPrivate() {
		for l := range q.lanes.All() {
			if l.mode == mode {
				return l
			}
			if l.mode.isPrivate() {
				break
			}
		}
	}
	l := &q.first
	if l.queue != nil {
		l = &lane{shard: q.first.shard}
	}
	l.queue, l.mode = q, mode
	if mode.isPrivate() {
		q.lanes.Push(&l.node, l)
	} else {
		q.lanes.PushFront(&l.node, l)
	}
	return l
}

// lane is the callers who want one lock in one Mode, and their tickets.
type lane struct {
	node  list.Node[lane]
	shard *shard
	queue *queue
	mode  Mode

	line    list.List[Hold]   // who waits
	overdue list.List[Hold]   // those of them whose wait is over
	pending list.List[ticket] // claimed and not yet granted
	granted list.List[ticket]
	asking  int32 // pending tickets with a question in flight

	answeredAt moment      // when the store last answered a claim
	failures   int32       // claims that have failed in a row
	fault      error       // why the last of them failed
	retry      *time.Timer // set during the pause after it
	census     *time.Timer
}

func (l *lane) shared() bool { return l.mode.Limit == driver.Unlimited }

func (l *lane) join(h *Hold, try bool) {
	h.lane, h.state = l, waiting
	l.line.Push(&h.node, h)
	l.queue.waiters++
	if newest := l.granted.Back(); newest != nil && l.shared() {
		newest.admit(l.shard.now())
	}
	if try && h.state == waiting {
		if l.retry != nil && l.retry.Stop() {
			l.retry = nil // its one attempt is not to be an earlier caller's failure
		}
		l.markOverdue(h)
	}
	l.settle()
}

func (l *lane) unlink(h *Hold) {
	l.line.Remove(&h.node)
	l.queue.waiters--
	if h.overdue != nil {
		l.overdue.Remove(h.overdue)
		h.overdue = nil
	}
}

// markOverdue ends h's wait. Unless the store has just said that others are
// ahead, it is asked again: it may have gone silent since.
func (l *lane) markOverdue(h *Hold) {
	h.overdue = new(list.Node[Hold])
	l.overdue.Push(h.overdue, h)
	if t := l.pending.Front(); t != nil && l.shard.now()-l.answeredAt > freshAnswer {
		t.ask()
	}
}

// settle restores the lane after any change: the right number of tickets, no
// overdue waiter without a question in flight, and no lane without a use.
func (l *lane) settle() {
	for l.retry == nil && l.pending.Len() < l.wanted() {
		l.claim()
	}
	if l.asking == 0 {
		l.judge()
	}
	for l.pending.Len() > l.wanted() {
		l.pending.Back().release()
	}
	switch {
	case l.line.Len() == 0 && l.granted.Len() == 0:
		l.close()
	case l.census == nil && l.followers() > 0:
		l.census = time.AfterFunc(censusPeriod, l.takeCensus)
	}
}

// wanted returns how many pending tickets the waiters can use. Readers all enter
// on one, and tickets past the limit would only take other processes' places.
func (l *lane) wanted() int {
	if l.shared() {
		return min(l.line.Len(), 1)
	}
	return min(l.line.Len(), int(l.mode.Limit)-l.granted.Len())
}

// judge refuses the overdue waiters, but for those whom a question in flight
// could still let in.
func (l *lane) judge() {
	verdict := l.fault
	if verdict == nil {
		verdict = ErrHeld
	}
	for l.overdue.Len() > int(l.asking) && (l.asking == 0 || !l.shared()) {
		l.refuse(l.overdue.Back(), verdict)
	}
}

func (l *lane) refuse(h *Hold, why error) {
	l.unlink(h)
	l.shard.count(-1)
	h.err = why
	if errors.Is(why, ErrHeld) && l.pending.Len() > l.wanted() {
		// The server is answering, so the caller can stay to see its ticket gone.
		l.pending.Back().releaseFor(h)
		return
	}
	h.signal(idle)
}

func (l *lane) refuseAll(why error) {
	for l.line.Len() > 0 {
		l.refuse(l.line.Back(), why)
	}
	l.settle()
}

// answered notes that the store has answered a claim.
func (l *lane) answered(now moment) {
	l.fault, l.failures, l.answeredAt = nil, 0, now
	l.judge()
}

// explainSilence says why a waiter has used up its allowance.
func (l *lane) explainSilence() error {
	switch {
	case l.fault != nil:
		return l.fault
	case l.answeredAt > 0 && l.shard.now()-l.answeredAt < allowance:
		return ErrHeld // the store did answer, for callers ahead of this one
	}
	return errSilent
}

// fail notes a failed claim, and pauses before the next.
func (l *lane) fail(err error) {
	if errors.Is(err, driver.ErrRefused) || errors.Is(err, driver.ErrClosed) || errors.Is(err, errors.ErrUnsupported) {
		l.refuseAll(err)
		return
	}
	l.fault = err
	if l.retry == nil {
		l.failures++
		l.retry = time.AfterFunc(backoff.Delay(int(l.failures)), func() {
			l.shard.mu.Lock()
			defer l.shard.unlock()
			l.retry = nil
			l.settle()
		})
	}
	l.judge()
	l.settle()
}

// followers returns how many waiters have no ticket to show for them.
func (l *lane) followers() int32 {
	return int32(max(l.line.Len()-l.pending.Len(), 0)) // bounded by memory
}

// takeCensus has one ticket carry the number of followers to the store, so that
// an operator who looks at a stuck lock sees everyone who waits.
func (l *lane) takeCensus() {
	l.shard.mu.Lock()
	defer l.shard.unlock()
	count := l.followers()
	unfinished := count > 0
	for _, tickets := range []*list.List[ticket]{&l.pending, &l.granted} {
		for t := range tickets.All() {
			switch {
			case t.Followers.Load() == count:
			case t.asking: // the call in flight may have read the old number
				unfinished = true
			default:
				t.Followers.Store(count)
				t.ask()
			}
			count = 0
		}
	}
	if l.census = nil; unfinished {
		l.census = time.AfterFunc(censusPeriod, l.takeCensus)
	}
}

func (l *lane) close() {
	if !l.node.Linked() {
		return
	}
	for _, timer := range []*time.Timer{l.retry, l.census} {
		if timer != nil {
			timer.Stop()
		}
	}
	q := l.queue
	if q.lanes.Remove(&l.node); q.lanes.Len() == 0 {
		delete(l.shard.queues, q.name)
	}
}
