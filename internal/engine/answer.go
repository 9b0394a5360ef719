package engine

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/wake"
)

const never moment = math.MaxInt64

// answer takes in the result of the operation in flight.
func (t *ticket) answer(r *Result) {
	e := t.engine
	var then effects
	e.mu.Lock()
	t.inFlight = false
	t.noteWrite(r)
	switch verb := t.op.Verb; {
	case verb == Release || verb == Keep:
		t.answerRelease(r, &then)
	case t.state == leaving: // the Locker has lost interest, and its release is next
	case verb == Renew:
		t.answerRenewal(r, &then)
	default:
		t.answerClaim(r, &then)
	}
	t.startNext(&then)
	e.mu.Unlock()
	t.carryOut(&then)
}

// noteWrite works out for how long the operation may have made the store keep
// the ticket, which is for how long a release is worth repeating.
func (t *ticket) noteWrite(r *Result) {
	e := t.engine
	arrived := !r.Lease.Start.IsZero()
	mayHaveWritten := r.InDoubt || arrived && r.Outcome != Absent
	if t.op.Verb == Release || !mayHaveWritten {
		return
	}
	appliedBy := e.now() + e.config.RequestTimeout
	t.storedUntil = max(t.storedUntil, appliedBy+max(t.op.TTL, Liveness))
	if e.config.Traits.Sessions {
		t.storedUntil = never
	}
	if r.InDoubt && t.op.Verb.Claims() {
		t.doubtUntil = appliedBy
	}
}

// claimFailure returns why the result of a claim says neither "yours" nor "busy".
func claimFailure(verb Verb, r *Result) error {
	switch {
	case r.Outcome == Broken:
		return driver.ErrBroken
	case r.Outcome == Recorded:
		return driver.ErrRecorded
	case verb.isUnprompted():
		return r.Err
	}
	// While the store can confirm nothing it can grant nothing, so even a caller who
	// would have to wait is told that it is unavailable.
	return cmp.Or(r.Err, r.Unconfirmed)
}

func (t *ticket) answerClaim(r *Result, then *effects) {
	e, verb := t.engine, t.op.Verb
	switch err := claimFailure(verb, r); {
	case e.closed: // Close has counted it among the waiters, and would not tell a holder
		then.tell(failed, driver.ErrClosed)
	case err != nil && verb.isUnprompted() && r.Outcome != Recorded: // it may still have its place, or even the lock
		e.doubtWaiters(t.op.Lock)
	case err != nil:
		then.tell(failed, err)
	case r.Outcome == Granted && r.Unconfirmed != nil:
		t.next = Claim // which, unlike a heartbeat, waits for the confirmation
	case r.Outcome == Granted:
		t.state, t.mustBeThere = holding, true
		if t.caller.MinHold > 0 {
			t.keepUntil = e.now() + t.caller.MinHold
		}
		then.news, then.grant = granted, t.grantOf(r)
		oldest := e.removeWaiter(t)
		if verb == Heartbeat { // its wake-up was lost, and the next waiter's may have been too
			then.poll = oldest
		}
	case t.caller.Try:
		then.news = stillWaiting
	default:
		then.news = stillWaiting
		then.poll = e.placeWaiter(t, r)
	}
}

func (t *ticket) grantOf(r *Result) driver.Grant {
	grant := r.Grant
	grant.Lease.TTL = cmp.Or(grant.Lease.TTL, t.op.Lease)
	grant.Unrecorded = t.op.Once
	return grant
}

func (t *ticket) answerRenewal(r *Result, then *effects) {
	switch err := cmp.Or(r.Err, r.Unconfirmed); {
	case r.Outcome == Absent:
		then.tell(lost, driver.ErrGone)
	case r.Outcome == Broken:
		then.tell(lost, driver.ErrBroken)
	case err != nil:
		then.tell(failed, err)
	default:
		then.news, then.grant = renewed, t.grantOf(r)
		if t.op.hasCaller {
			t.op.hasCaller = false
			t.caller.Caller.Store(nil)
		}
	}
}

func (t *ticket) answerRelease(r *Result, then *effects) {
	err := r.Err
	if t.op.Remember > 0 || t.op.Verb == Keep && r.Outcome == Done {
		err = cmp.Or(r.Err, r.Unconfirmed)
	}
	switch {
	case err != nil && t.op.Remember > 0: // the record is owed, whatever became of the ticket
		t.mustBeThere = false
	case r.Outcome == Absent && t.mustBeThere && !r.InDoubt:
		err = driver.ErrGone
	case err != nil && t.engine.now() > t.storedUntil: // it has expired, which is as good
		err = nil
	case err != nil: // it may have been applied all the same
		t.mustBeThere = false
	}
	t.endRelease(err, then)
}

// endRelease answers one call of Release, and forgets the ticket unless the
// Locker will call again.
func (t *ticket) endRelease(err error, then *effects) {
	e := t.engine
	then.tell(released, err)
	e.releasing--
	if e.closed && e.releasing == 0 {
		wake.Signal(e.drained)
	}
	if err != nil && !errors.Is(err, driver.ErrGone) {
		return
	}
	delete(e.tickets, t.op.ID)
	if t.doubtUntil > 0 && t.op.Verb != Keep {
		// The claim that got no reply may still be on its way, and would bring the
		// ticket back. From doubtUntil on it cannot, so a release then is final.
		cleanUp := &Op{Ticket: t.op.Ticket, Verb: Release}
		time.AfterFunc(t.doubtUntil-e.now(), func() { e.transport.Send(cleanUp) })
	}
}
