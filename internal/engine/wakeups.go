package engine

import (
	"maps"
	"slices"

	"github.com/distlock/distlock/backends/driver"
)

// Wake has the store asked about a ticket now, since it may have been let in or
// broken. A wake-up is only a hint, and may be lost, late or repeated.
func (e *Engine) Wake(id TicketID) {
	if t := e.find(id); t != nil {
		t.request(Claim)
	}
}

func (e *Engine) wakeInOrder(ids []TicketID) {
	for _, id := range ids {
		e.Wake(id)
	}
}

// wakeEach wakes the tickets that isDue accepts, oldest first.
func (e *Engine) wakeEach(isDue func(*ticket) bool) {
	var due []TicketID
	e.mu.Lock()
	for id, t := range e.tickets {
		if isDue(t) {
			due = append(due, id)
		}
	}
	e.mu.Unlock()
	slices.Sort(due)
	e.wakeInOrder(due)
}

// Has reports whether a ticket is in use. If the store has one of this owner's
// that is neither in use nor kept, it has forgotten a release.
func (e *Engine) Has(id TicketID) bool { return e.find(id) != nil }

func (e *Engine) find(id TicketID) *ticket {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tickets[id]
}

// WakeOldest is Wake for the ticket that has waited longest for a lock, if any.
func (e *Engine) WakeOldest(lock string) {
	var oldest *ticket
	e.mu.Lock()
	if waiters := e.waiters[lock]; waiters != nil {
		oldest = waiters.Front()
	}
	e.mu.Unlock()
	if oldest != nil {
		oldest.request(Claim)
	}
}

// Awaited returns the locks for which a ticket waits.
func (e *Engine) Awaited() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.waiters))
}

// Recheck renews every granted ticket now, and polls for the waiting ones. It is
// for when wake-ups may have been missed, or the store may have lost tickets. A
// holder whose ticket is gone is then told, without waiting for its next renewal.
func (e *Engine) Recheck() {
	e.pollWaiters(func(w *waiters) bool {
		w.aliveUntil, w.quietTimes, w.checkAt = 0, 0, 0 // as if the wait had only now begun
		return true
	})
	e.renewFrom(1)
}

// loseAll tells the holders that the store no longer has their tickets.
func (e *Engine) loseAll() {
	e.mu.Lock()
	holders := e.ticketsIn(holding)
	e.mu.Unlock()
	for _, t := range holders {
		t.caller.Listener.Lost(driver.ErrGone)
	}
}

// RenewShared renews now the granted tickets that tolerate other holders.
func (e *Engine) RenewShared() { e.renewFrom(2) }

func (e *Engine) renewFrom(leastLimit int32) {
	e.mu.Lock()
	holders := e.ticketsIn(holding)
	e.mu.Unlock()
	for _, t := range holders {
		if t.caller.Limit >= leastLimit {
			t.request(Renew)
		}
	}
}
