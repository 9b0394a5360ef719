package queue

import (
	"container/heap"
	"time"
)

// alarm is a call that is due at some moment: a lease's next step, or the end of
// a wait. Nearly all are called off first, so they share their shard's one timer.
type alarm struct {
	due   moment
	index int // in the keeper's heap, counting from 1
}

// sleeper is what has an alarm.
type sleeper interface {
	clock() *alarm
	// ring runs under the shard's mutex.
	ring(now moment)
}

func (a *alarm) clock() *alarm { return a }

// keeper holds a shard's alarms. The shard's mutex guards it.
type keeper struct {
	alarms  byDue
	timer   *time.Timer
	firesAt moment // zero if the timer is not running
}

func (s *shard) setAlarm(who sleeper, due moment) {
	a := who.clock()
	if a.due = due; a.index == 0 {
		heap.Push(&s.alarms, who)
	} else {
		heap.Fix(&s.alarms, a.index-1)
	}
	s.arm()
}

// stopAlarm leaves the timer running: one idle firing costs less than a reset.
func (s *shard) stopAlarm(a *alarm) {
	if a.index > 0 {
		heap.Remove(&s.alarms, a.index-1)
	}
}

func (s *shard) arm() {
	if len(s.alarms) == 0 || s.firesAt != 0 && s.firesAt <= s.alarms[0].clock().due {
		return
	}
	s.firesAt = s.alarms[0].clock().due
	if wait := s.firesAt - s.now(); s.timer == nil {
		s.timer = time.AfterFunc(wait, s.fire)
	} else {
		s.timer.Reset(wait)
	}
}

// fire rings every alarm that is due before it calls the backend for any, so that
// a slow call cannot hold up word of a loss.
func (s *shard) fire() {
	s.mu.Lock()
	defer s.unlock()
	for now := s.now(); len(s.alarms) > 0 && s.alarms[0].clock().due <= now; {
		who := s.alarms[0]
		heap.Pop(&s.alarms)
		who.ring(now)
	}
	s.firesAt = 0
	s.arm()
}

// byDue is a heap.Interface.
type byDue []sleeper

func (b byDue) Len() int           { return len(b) }
func (b byDue) Less(i, j int) bool { return b[i].clock().due < b[j].clock().due }

func (b byDue) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].clock().index, b[j].clock().index = i+1, j+1
}

func (b *byDue) Push(value any) {
	who, _ := value.(sleeper)
	*b = append(*b, who)
	who.clock().index = len(*b)
}

func (b *byDue) Pop() any {
	last := len(*b) - 1
	who := (*b)[last]
	(*b)[last], who.clock().index = nil, 0
	*b = (*b)[:last]
	return who
}
