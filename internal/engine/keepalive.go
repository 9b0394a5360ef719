package engine

import (
	"context"
	"slices"
	"time"
)

// A heartbeat is a whole claim, and for a lock whose holder stays it finds nothing to do.
// So while many locks are awaited, Config.KeepAlive stands in for it.
const (
	// fewLocks is how many can have a heartbeat each at no cost worth saving.
	fewLocks = 128
	// keepAliveSize is the most locks in one call of KeepAlive.
	keepAliveSize = 2048
	// keepAlivePeriod is the most that a killed holder may delay others beyond its lease.
	keepAlivePeriod = 500 * time.Millisecond
	// longestRest is for how long a quiet lock is left out, so that it is in every other period.
	// That leaves heartbeats time to take over within Liveness. A shorter lease shortens the
	// rest, since a holder may enter and die during it.
	longestRest = 600 * time.Millisecond

	// A quiet lock still gets a heartbeat at first, and then ever more rarely, for what only
	// that can find, such as a holder whose release a failover undid. Each check comes when
	// the wait has grown by checkSpacing, unless the period has had its checksPerPeriod.
	checkSpacing    = 4
	checksPerPeriod = 128

	// mostPrecautions is the most heartbeats in a period for locks that may well be quiet.
	// More would slow KeepAlive until it fell behind, which would call for more again.
	mostPrecautions = 2048
)

// budget is how many more heartbeats a period may spend on locks that were found quiet.
type budget struct{ lapses, checks int }

func (e *Engine) keepWaitersAlive(ctx context.Context) {
	e.repeat(ctx, keepAlivePeriod, func() {
		// Their order lasts, so each is reached once a period, however long it takes to reach all.
		e.mu.Lock()
		awaited := slices.Collect(e.awaited.All())
		e.mu.Unlock()
		if len(awaited) <= fewLocks {
			e.resumeHeartbeats()
			return
		}
		left := budget{lapses: mostPrecautions, checks: checksPerPeriod}
		for some := range slices.Chunk(awaited, keepAliveSize) {
			e.keepAlive(ctx, some, &left)
		}
	})
}

// resumeHeartbeats has no lock count as quiet. Those that did get their first heartbeat now.
func (e *Engine) resumeHeartbeats() {
	due := 0
	e.pollWaiters(func(w *waiters) bool {
		if !w.quiet {
			return false
		}
		w.quiet = false
		due++
		return due <= mostPrecautions
	})
}

// keepAlive calls KeepAlive once, and sends the heartbeats that are due after it.
func (e *Engine) keepAlive(ctx context.Context, locks []*waiters, left *budget) {
	rest := min(e.config.Traits.Lease, longestRest)
	if e.transport.Deaf() { // nothing else would show that a holder has left
		rest = 0
	}
	e.mu.Lock()
	sent := e.now()
	locks = slices.DeleteFunc(locks, func(w *waiters) bool { return w.Len() == 0 || w.quiet && sent-w.askedAt < rest })
	oldest, quiet := make([]Ticket, len(locks)), make([]bool, len(locks))
	for i, w := range locks {
		oldest[i] = w.Front().op.Ticket
	}
	e.mu.Unlock()
	if len(locks) == 0 {
		return
	}

	stuck := time.AfterFunc(heartbeatPeriod, e.resumeHeartbeats) // it may be the only request that fails
	e.config.KeepAlive(ctx, oldest, quiet)
	stuck.Stop()

	var due []*ticket
	e.mu.Lock()
	answered := e.now()
	for i, w := range locks {
		w.quiet, w.askedAt = quiet[i], sent
		switch {
		case w.Len() == 0:
		case !w.quiet:
			w.aliveUntil = 0
			due = append(due, w.Front())
		case w.aliveUntil < answered: // the store may have dropped the tickets, and kept their owner
			if left.lapses > 0 {
				due = append(due, w.Front())
				left.lapses--
			}
		default:
			w.aliveUntil = max(w.aliveUntil, sent+Liveness)
			w.quietTimes++
			if w.quietTimes >= w.checkAt && left.checks > 0 {
				w.checkAt = w.quietTimes * checkSpacing
				due = append(due, w.Front())
				left.checks--
			}
		}
	}
	e.mu.Unlock()
	poll(due)
}
