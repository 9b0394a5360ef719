package queue

import (
	"cmp"
	"time"
)

// turn is for how long after its grant a ticket passes from Hold to Hold.
//
// Those who wait at a grant are the group's cohort. It gets whole turns, as many as it
// needs, and the first grant after that makes the next. Other waiters are latecomers, who
// enter only while the store's queue is short. So with a long queue each caller enters
// once before any enters again, as under Fair, but with fewer round trips.
type turn struct {
	length span // for the cohort
	open   span // for latecomers
}

// span is a duration of at most maxTurn, in half the space of a time.Duration.
type span int32

// beginTurn takes in a grant that has come now, with its first term.
func (t *ticket) beginTurn(roundTrip time.Duration, first term, now Moment) {
	g := t.group
	var length time.Duration
	// Once has no turns: each entry needs its own look at the store, where a holder
	// that lost the lock may have left a record meanwhile.
	if roundTrip > 0 && !t.stored.Once {
		g.shard.turn = nextTurn(g.shard.turn, roundTrip)
		length = g.shard.turn
	}
	if first.ttl > 0 {
		length = min(length, max(first.turnsEndAt()-now, 0))
	}
	queuedAt := cmp.Or(t.since, now)
	open := openPart(length, now-queuedAt, g.firstDeadline()-queuedAt)
	t.since, t.turn = now, turn{length: span(length), open: span(open)}
	if g.cohort == 0 {
		g.cohort = int32(g.waiters.Len()) // bounded by memory
	}
}

// isTurnOver reports whether the group's next waiter needs another ticket.
func (t *ticket) isTurnOver(now Moment) bool {
	lasts := t.turn.open
	if t.group.cohort > 0 {
		lasts = t.turn.length
	}
	return now >= t.since+time.Duration(lasts) || t.keepUntil > now
}

// hasBusyHeir reports whether the ticket has passed on, in a turn whose holds are not brief.
func (t *ticket) hasBusyHeir(now Moment) bool {
	return t.holders.Len() > 0 && !t.group.mode.isShared() && now-t.since > time.Duration(t.admitted)*briefHold
}
