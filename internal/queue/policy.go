package queue

import (
	"errors"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// This file has the package's decisions, as functions of their arguments alone.

// A turn is long enough to make the round trips between two turns a small part
// of the whole, and short enough that other processes hardly notice it.
const (
	minTurn        = 10 * time.Millisecond
	maxTurn        = 250 * time.Millisecond
	turnRoundTrips = 32
)

// nextTurn returns how long a new grant may pass from Hold to Hold. Turns grow by a
// quarter at most, since one slow answer shows a busy machine and not a slow link.
func nextTurn(previous, roundTrip time.Duration) time.Duration {
	return max(min(turnRoundTrips*roundTrip, previous+previous/4, maxTurn), minTurn)
}

// briefHold is the time below which holds gain less from a yield than it costs.
const briefHold = 10 * time.Microsecond

// A round is the time from a ticket's claim to its grant, in which every process ahead
// has had a turn. So it shows how long the queue is, on any store.
const (
	// longestRound is the most to which latecomers may stretch a round.
	longestRound = 400 * time.Millisecond
	// roundsPerWait keeps that to a small part of a short wait too.
	roundsPerWait = 8
)

// openPart returns for how much of a turn latecomers may enter. Under Fair they
// would be behind all who wait elsewhere, so they get only what those can spare.
// The ticket's first caller would have waited for patience, and callers elsewhere are
// taken to be as patient, since they mostly run the same code.
//
// It falls steadily to nothing as the round nears its limit. Were it cut off there, the
// first processes to get long turns would keep them, and the rest would never get one.
func openPart(length, round, patience time.Duration) time.Duration {
	limit := min(patience/roundsPerWait, longestRound)
	if round >= limit {
		return 0
	}
	return time.Duration(float64(min(length, limit/2)) * float64(limit-round) / float64(limit))
}

// term is one lease from the store, on the Table's clock. One with no ttl never ends.
type term struct {
	start Moment
	ttl   time.Duration
}

// isTooOld reports whether a grant arrived with so little of its lease left that
// the first renewal might not be answered in time.
func (t term) isTooOld(now Moment) bool { return t.ttl > 0 && now-t.start > t.ttl/4*3 }

// lossAt returns when the holders are told that the lock is lost, unless it has
// been renewed. They have the last tenth of the lease to stop.
func (t term) lossAt() Moment { return t.start + t.ttl - t.ttl/10 }

// turnsEndAt returns when the lease is too near its end to let another Hold in.
func (t term) turnsEndAt() Moment { return t.lossAt() - t.ttl/2 }

// renewAt returns when to renew: a quarter of the way in, but not straight after a
// slow answer. It rounds to a grid, so that many tickets' renewals share a batch.
func (t term) renewAt(now Moment) Moment {
	grid, pause := t.ttl/64, t.ttl/16
	return max((t.start + t.ttl/4).Truncate(grid), now+pause)
}

// ticketsWanted returns how many pending tickets a group's waiters can use. Readers
// all enter on one, and tickets past the limit would only take other processes' places.
func ticketsWanted(limit int32, waiters, granted int) int {
	if limit == driver.Unlimited {
		return min(waiters, 1)
	}
	return min(waiters, int(limit)-granted)
}

// overdueKept returns how many of a group's overdue waiters could still be let in
// by its unanswered claims. One answer can admit every reader, but one of any others.
func overdueKept(limit int32, overdue, unanswered int) int {
	if limit == driver.Unlimited && unanswered > 0 {
		return overdue
	}
	return min(overdue, unanswered)
}

// whyUnanswered returns the refusal for a waiter whose allowance has run out. The
// group's last claim failed with fault, if that is set, and the store last answered
// one at answeredAt, or never if that is zero.
func whyUnanswered(fault error, answeredAt, now Moment) error {
	switch {
	case fault != nil:
		return fault
	case answeredAt > 0 && now-answeredAt < allowance:
		return ErrHeld // the store is alive, and its answers went to waiters ahead of this one
	}
	return errSilent
}

// isLasting reports whether a request that failed with err would only fail again.
func isLasting(err error) bool {
	return errors.Is(err, driver.ErrRefused) || errors.Is(err, driver.ErrClosed) ||
		errors.Is(err, driver.ErrRecorded) || errors.Is(err, errors.ErrUnsupported)
}
