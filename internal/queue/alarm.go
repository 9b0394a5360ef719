package queue

import (
	"container/heap"
	"time"
)

// alarm is something that is due at a Moment: a lease's next step, or the end of
// a wait. Nearly all are stopped first, so they share their shard's one timer.
type alarm struct {
	place int // in the heap, counting from 1
}

const notSet = 0 // the place of an alarm that is not in the heap

// ringer is what has an alarm: a ticket or a sleeper.
type ringer interface {
	alarm() *alarm
	// ring runs under the shard's mutex.
	ring(now Moment)
}

// alarms are those of one shard that are set.
type alarms struct {
	heap    byDue
	timer   *time.Timer
	running bool
	firesAt Moment // if the timer is running
}

// soonest returns when the next alarm is due, or Never.
func (a *alarms) soonest() Moment {
	if len(a.heap) == 0 {
		return Never
	}
	return a.heap[0].due
}

func (s *shard) setAlarm(r ringer, due Moment) {
	a := r.alarm()
	if a.place == notSet {
		s.alarms.heap = append(s.alarms.heap, entry{alarm: a, ringer: r})
		a.place = len(s.alarms.heap)
	}
	s.alarms.heap[a.place-1].due = due
	heap.Fix(&s.alarms.heap, a.place-1)
	s.startTimer()
}

// stopAlarm leaves the timer running: one idle firing costs less than a reset.
func (s *shard) stopAlarm(a *alarm) {
	if a.place != notSet {
		heap.Remove(&s.alarms.heap, a.place-1)
	}
}

// startTimer makes sure that the timer fires no later than the next alarm is due.
func (s *shard) startTimer() {
	a := &s.alarms
	due := a.soonest()
	if due == Never || a.running && a.firesAt <= due {
		return
	}
	a.running, a.firesAt = true, due
	if a.timer == nil {
		a.timer = s.after(due-s.now(), s.ringAlarms)
	} else {
		a.timer.Reset(due - s.now())
	}
}

// ringAlarms rings every alarm that is due. The backend is called for none of them
// until all have rung, so a slow call cannot hold up word of a loss.
func (s *shard) ringAlarms() {
	now := s.now()
	for s.alarms.soonest() <= now {
		r := s.alarms.heap[0].ringer
		heap.Pop(&s.alarms.heap)
		r.ring(now)
	}
	s.alarms.running = false
	s.startTimer()
}

// byDue is a heap.Interface.
type byDue []entry

// entry has all that ordering needs, so that it makes no call through an interface.
type entry struct {
	due    Moment
	alarm  *alarm
	ringer ringer
}

func (b *byDue) Len() int           { return len(*b) }
func (b *byDue) Less(i, j int) bool { return (*b)[i].due < (*b)[j].due }

func (b *byDue) Swap(i, j int) {
	h := *b
	h[i], h[j] = h[j], h[i]
	h[i].alarm.place, h[j].alarm.place = i+1, j+1
}

// Push is never called: setAlarm appends, since an entry passed as any would be allocated.
func (b *byDue) Push(any) { panic("unreachable") }

func (b *byDue) Pop() any {
	last := len(*b) - 1
	(*b)[last].alarm.place = notSet
	(*b)[last] = entry{}
	*b = (*b)[:last]
	return nil
}
