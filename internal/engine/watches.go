package engine

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"
)

// A Watcher's waiters sleep until enough tickets have left their queue for them to
// have a chance, so that a release does not wake the whole queue.

// WatchID tells apart the watches of one Link. It is positive.
type WatchID int64

// Everyone counts as so many departures that every waiter is woken.
const Everyone = math.MaxInt32

// idleWatchPeriod is how long a watch outlasts its waiters at least, for a busy lock's next.
const idleWatchPeriod = time.Second

// Obstacle is what a waiting ticket found ahead of it.
type Obstacle struct {
	// Tickets is the fewest that must leave. With none, the ticket is claimed again at once.
	Tickets int
	// Expiry, if set, is when one of them may end with no departure. Heartbeats then begin.
	Expiry time.Time
}

// errAsleep answers a heartbeat. Waiting would pass for a sign of life from the server.
var errAsleep = errors.New("the ticket is watched, so there is nothing to ask")

type watches struct {
	mu     sync.Mutex
	byLock map[string]*watch
	byID   map[WatchID]*watch
	lastID WatchID
}

type watch struct {
	id         WatchID
	departures int64
	sleepers   map[TicketID]sleeper
	isIdle     bool // it has had no sleeper since the last dropIdle
}

type sleeper struct {
	wakeAt int64 // a number of departures
	expiry time.Time
}

// count is a watch's departures at one moment. It is zero if there was no watch.
type count struct {
	of         *watch
	departures int64
}

func newWatches() *watches {
	return &watches{byLock: map[string]*watch{}, byID: map[WatchID]*watch{}}
}

// Departed tells the Engine that n tickets have left the queue of a watch.
func (l *Link) Departed(id WatchID, n int) { l.engine.wakeInOrder(l.watches.note(id, n)) }

// note counts departures, and returns whom to wake.
func (ws *watches) note(id WatchID, n int) (due []TicketID) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byID[id]
	if w == nil || n == 0 {
		return nil
	}
	w.departures += int64(n)
	for ticket, s := range w.sleepers {
		if s.wakeAt <= w.departures {
			due = append(due, ticket)
			delete(w.sleepers, ticket)
		}
	}
	slices.Sort(due)
	return due
}

// isAsleep reports whether t will be woken when there is something to ask.
func (ws *watches) isAsleep(t Ticket) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.byLock[t.Lock]
	if w == nil {
		return false
	}
	s, sleeps := w.sleepers[t.ID]
	return sleeps && (s.expiry.IsZero() || time.Now().Before(s.expiry))
}

// rouse ends the sleep of tickets that are about to be asked about, and returns their
// locks' counts. Departures from then on may be missing from what the request finds.
func (ws *watches) rouse(ops []*Op) []count {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	counts := make([]count, len(ops))
	for i, op := range ops {
		if w := ws.byLock[op.Lock]; w != nil {
			delete(w.sleepers, op.ID)
			counts[i] = count{w, w.departures}
		}
	}
	return counts
}

// sleep has t woken when its obstacle may have gone. It reports false if that is so already.
func (ws *watches) sleep(conn Watcher, t Ticket, before count, ahead Obstacle) bool {
	ws.mu.Lock()
	w, exists := ws.byLock[t.Lock]
	if !exists {
		ws.lastID++
		w = &watch{id: ws.lastID, sleepers: map[TicketID]sleeper{}}
		ws.byLock[t.Lock], ws.byID[w.id] = w, w
	}
	wakeAt := before.departures + int64(ahead.Tickets)
	if before.of != w { // it may have missed some, so the ticket asks again once it has started
		wakeAt = Everyone
	}
	w.sleepers[t.ID], w.isIdle = sleeper{wakeAt, ahead.Expiry}, false
	sleeps := wakeAt > w.departures
	ws.mu.Unlock()
	if !exists {
		conn.Watch(w.id, t.Lock)
	}
	return sleeps
}

// dropIdle ends the watches that nobody has used since its last call.
func (ws *watches) dropIdle(conn Watcher) {
	var dropped []WatchID
	ws.mu.Lock()
	for lock, w := range ws.byLock {
		if w.isIdle {
			dropped = append(dropped, w.id)
			delete(ws.byLock, lock)
			delete(ws.byID, w.id)
		}
		w.isIdle = len(w.sleepers) == 0
	}
	ws.mu.Unlock()
	for _, id := range dropped {
		conn.Unwatch(id)
	}
}
