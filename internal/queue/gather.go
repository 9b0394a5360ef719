package queue

import (
	"errors"

	"github.com/distlock/distlock/internal/list"
)

// ErrGathered ends the wait of a Hold that Gather chose.
var ErrGathered = errors.New("the holder has taken over its work")

// Gather offers h the callers who still wait behind it, in order of arrival, until
// choose has accepted limit of them. Their waits then end with ErrGathered. So a
// waiter is either chosen or refused, and never both. A Hold whose lock is lost is
// offered nobody.
//
// choose runs under the shard's mutex, so it must not call this package.
func (h *Hold) Gather(limit int, choose func(Owner) bool) {
	g := h.group
	g.shard.mu.Lock()
	defer g.shard.unlock()
	if h.state != holding || h.ticket.state != granted {
		return
	}
	var chosen list.List[Hold]
	for waiter := range g.waiters.All() {
		if chosen.Len() == limit {
			break
		}
		if waiter.overdue == nil && choose(waiter.owner) {
			g.removeWaiter(waiter)
			chosen.Push(&waiter.node, waiter)
		}
	}
	// Nobody is woken until all are chosen, so each sees all that choose wrote.
	for waiter := range chosen.All() {
		chosen.Remove(&waiter.node)
		g.shard.count(-1)
		waiter.err = ErrGathered
		waiter.become(idle)
	}
}
