package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/list"
)

// state is where a ticket is in its life, which only goes down this table.
//
//	state    sends            until
//	waiting  claims           a claim is granted, or the Locker calls Release
//	holding  Renew            the Locker calls Release, as it does after a loss too
//	leaving  Release or Keep  one is answered with no passing fault
type state uint8

const (
	waiting state = iota
	holding
	leaving
)

// ticket turns a Locker's calls into operations.
//
// It has one operation in flight at most. Batches overtake each other, so a
// release that left sooner could arrive before its claim, and leave that behind.
type ticket struct {
	engine *Engine
	caller *driver.Ticket
	place  *list.Node[ticket] // among its lock's waiters; nil unless it waits
	op     Op                 // the latest, kept here so that it costs no allocation

	storedUntil moment // the store has certainly dropped it by then; zero if it never had it
	doubtUntil  moment // a claim that got no reply may be applied until then
	keepUntil   moment // HoldAtLeast wants the lock until then

	state    state
	inFlight bool // op is unanswered
	next     Verb // what to send once op is answered

	// mustBeThere says that the ticket was granted and that no release can have
	// removed it, so that a release which finds it absent has found a loss.
	mustBeThere bool
	// abandoned is whether it is leaving, for those who do not hold the mutex.
	abandoned atomic.Bool
}

// Claim implements driver.Backend.
func (e *Engine) Claim(caller *driver.Ticket) {
	if t, ok := caller.State.(*ticket); ok {
		t.request(Claim)
		return
	}
	t := e.newTicket(caller)
	switch err := e.checkMode(caller); {
	case err != nil:
		caller.Listener.Failed(err)
	case caller.Try:
		t.request(Try)
	default:
		t.request(FirstClaim)
	}
}

func (e *Engine) newTicket(caller *driver.Ticket) *ticket {
	t := &ticket{engine: e, caller: caller}
	t.op = Op{Ticket: Ticket{Lock: caller.Lock, Limit: caller.Limit, Once: caller.Once, Lease: e.leaseFor(caller)}, awaitedBy: t}
	caller.State = t
	return t
}

// enrol gives t its ID, before its first operation. It needs the mutex.
func (e *Engine) enrol(t *ticket) {
	if t.op.ID == 0 {
		e.lastID++
		t.op.ID = e.lastID
		e.tickets[t.op.ID] = t
	}
}

func (e *Engine) leaseFor(caller *driver.Ticket) time.Duration {
	if caller.MaxLease > 0 && !e.config.Traits.Sessions {
		return min(caller.MaxLease, e.config.Traits.Lease)
	}
	return e.config.Traits.Lease
}

func (e *Engine) checkMode(caller *driver.Ticket) error {
	switch {
	case e.config.InspectOnly:
		return ErrInspectOnly
	case caller.Once && !e.config.Traits.Once:
		return fmt.Errorf("%s cannot remember a success, so it cannot honour Once: %w", e.config.Name, errors.ErrUnsupported)
	case !e.config.Traits.NoModes:
	case caller.Fair:
		return fmt.Errorf("%s keeps no order of arrival, so it cannot honour Fair: %w", e.config.Name, errors.ErrUnsupported)
	case caller.Limit != 1:
		return fmt.Errorf("%s has one holder, so it cannot honour Shared or MaxHolders: %w", e.config.Name, errors.ErrUnsupported)
	}
	return nil
}

// Renew implements driver.Backend.
func (e *Engine) Renew(caller *driver.Ticket) { caller.State.(*ticket).request(Renew) }

// Release implements driver.Backend.
func (e *Engine) Release(caller *driver.Ticket, keep time.Duration) {
	t, claimed := caller.State.(*ticket)
	if !claimed { // it only carries a record
		t = e.newTicket(caller)
	}
	var then effects
	e.mu.Lock()
	if caller.Remember > 0 {
		e.enrol(t)
	}
	heir := e.heirOf(t, keep)
	t.state = leaving
	t.abandoned.Store(true)
	t.next = Release
	if keep > 0 {
		t.next, t.keepUntil = Keep, e.now()+keep
	}
	e.releasing++
	e.removeWaiter(t)
	t.startNext(&then)
	e.mu.Unlock()
	t.carryOut(&then)
	if heir != nil && then.send && e.config.HandsOver(caller.Lock) {
		heir.request(HandOver)
	}
}

// heirOf returns the waiter of this Engine that t's release might let in, if the store
// wants it claimed at once. It needs the mutex.
func (e *Engine) heirOf(t *ticket, keep time.Duration) *ticket {
	// A reader's release seldom frees the lock, and a kept ticket's never does.
	frees := t.state == holding && keep == 0 && t.op.Limit != driver.Unlimited
	if w := e.waiters[t.op.Lock]; w != nil && frees && e.config.HandsOver != nil {
		return w.Front()
	}
	return nil
}

// request asks the store about the ticket: with the given kind of claim if it
// waits, and with Renew if it holds.
func (t *ticket) request(verb Verb) {
	e := t.engine
	var then effects
	e.mu.Lock()
	switch {
	case t.state == leaving:
	case verb.isUnprompted() && t.inFlight: // the claim in flight does as well
	case verb == HandOver && t.state == holding: // it has been granted meanwhile
	case e.closed:
		then.tell(failed, driver.ErrClosed)
	default:
		e.enrol(t)
		t.next = verb
		t.startNext(&then)
	}
	e.mu.Unlock()
	t.carryOut(&then)
}

// startNext makes the next operation the one in flight, if there is room for it.
func (t *ticket) startNext(then *effects) {
	if t.inFlight || t.next == noVerb {
		return
	}
	verb := t.next
	t.next = noVerb
	switch {
	case t.state == leaving && t.storedUntil == 0 && t.caller.Remember == 0: // there is nothing to do
		t.endRelease(nil, then)
		return
	case t.state == leaving:
		t.op.Remember = t.caller.Remember
	case t.state == holding:
		verb = Renew
	}
	t.op.Verb, t.op.TTL, t.op.Followers = verb, t.ttlFor(verb), t.caller.Followers.Load()
	if verb == Release {
		t.op.Followers = 0
	}
	// The description may be what the store refused, and must not cost the holder its lock.
	failedWithCaller := t.op.hasCaller
	t.op.hasCaller = verb == Renew && !failedWithCaller && t.caller.Caller.Load() != nil
	t.inFlight = true
	then.send = true
}

func (t *ticket) ttlFor(verb Verb) time.Duration {
	switch verb {
	case Release:
		return 0
	case Keep:
		return max(t.keepUntil-t.engine.now(), time.Millisecond)
	case Renew:
		return max(t.op.Lease, t.keepUntil-t.engine.now())
	default:
		return max(t.op.Lease, t.caller.MinHold)
	}
}
