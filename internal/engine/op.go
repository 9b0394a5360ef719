package engine

import (
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// TicketID tells apart the tickets of one Engine. A store keeps it beside a name
// of its own for the Backend, the ticket's owner.
type TicketID uint64

// Ticket is what never changes about a place in a queue.
type Ticket struct {
	Lock  string
	ID    TicketID
	Limit int32         // as in driver.Ticket
	Once  bool          // each claim is to look for the lock's record; see Recorded
	Lease time.Duration // the longest that its holder goes on without a renewal
}

// Op is one operation on one ticket. Applying it twice must do no harm, since a
// reply can be lost. It is reused once it has been answered.
type Op struct {
	Ticket
	Verb Verb

	hasCaller bool

	// Followers is to be stored with the ticket, for Entry.
	Followers int32

	// TTL is how long, from now, the store is to keep a ticket that this operation
	// grants, renews or keeps.
	TTL time.Duration

	// Remember is positive only on a Release or Keep. The store then first writes the
	// lock's record, to last that long from now unless it lasts longer already. It does
	// so even if the ticket is absent. The record outlives its writer, is no part of the
	// queue, and must be removed in time once it has expired.
	Remember time.Duration

	awaitedBy *ticket // nil for a clean-up
}

// Caller returns a text to store with the ticket, for Entry, or "" to leave what is
// stored as it is. Only a Renew has one, usually once in a ticket's life. It is
// printable UTF-8 and tabs, at most driver.MaxCallerSize bytes, and goes with the ticket.
// A store that keeps it declares the trait Callers.
func (op *Op) Caller() string {
	if op.hasCaller {
		if text := op.awaitedBy.caller.Caller.Load(); text != nil {
			return *text
		}
	}
	return ""
}

// Answer gives the Engine the result of op. It calls the Locker, which may send
// more operations, so the caller must hold no mutex that Send needs.
func (op *Op) Answer(r Result) {
	if op.awaitedBy != nil {
		op.awaitedBy.answer(&r)
	}
}

// Abandoned reports whether op is a claim whose caller has gone. It can then be
// answered with any error instead of being sent, so that an outage does not pile
// up claims.
func (op *Op) Abandoned() bool { return op.Verb.Claims() && op.awaitedBy.abandoned.Load() }

// MinHold is for how long the grant of a claim is to last even if its process dies.
// TTL allows for it, so only a store of sessions need ask.
func (op *Op) MinHold() time.Duration { return op.awaitedBy.caller.MinHold }

// Verb is what an operation asks for.
type Verb uint8

// A store may treat the first five alike, as Claim. They differ in what it is
// free to leave out.
const (
	// Claim puts the ticket at the back of its queue unless it is there, and grants
	// it if the queue rule allows. It also keeps all the owner's waiting tickets on
	// that lock alive for Liveness. Its Outcome is Granted, Queued, Waiting, Broken
	// or Recorded. It is sent after a wake-up, when the Locker asks again, and to
	// confirm what a Heartbeat was granted.
	Claim Verb = iota + 1
	// FirstClaim is a ticket's first, so the lock is often idle.
	FirstClaim
	// Try is a first claim that need not queue, and is then answered Absent.
	Try
	// Heartbeat is a claim that no caller awaits. Its failure is ignored, and its
	// grant may be left Unconfirmed.
	Heartbeat
	// HandOver follows the owner's own Release of the lock, in case its ticket is next. Its
	// failure is ignored. It is sent only where Config.HandsOver says so.
	HandOver

	// Renew extends a granted ticket. Its Outcome is Done, Absent or Broken.
	Renew
	// Release removes the ticket and wakes those whom that lets in. Its Outcome is
	// Done, or Absent if the ticket did not hold the lock.
	Release
	// Keep is Release, except that a granted ticket which is not broken stays for
	// TTL, marked as kept.
	Keep

	noVerb Verb = 0
)

// Claims reports whether v is one of the kinds of claim.
func (v Verb) Claims() bool { return v == Claim || v == FirstClaim || v == Try || v.isUnprompted() }

// isUnprompted reports whether v is a claim that neither the Locker nor the store asked for.
func (v Verb) isUnprompted() bool { return v == Heartbeat || v == HandOver }

// Outcome is what the store found or did.
type Outcome uint8

// A Result has one of these, or else an error.
const (
	Granted Outcome = iota + 1 // the ticket holds the lock
	Queued                     // it was not in the queue, and now waits at the back
	Waiting                    // it waits where it did before
	Done                       // it held the lock, and is renewed, released or kept
	Absent                     // it does not hold the lock, and is not in the queue
	Broken                     // it is granted, and Break has marked it

	// Recorded answers any claim with Once if the lock has a record that has not expired.
	// The look must come no sooner than the grant would. The claim need not be applied.
	Recorded
)

// Result is what became of an operation.
type Result struct {
	Outcome Outcome
	Err     error

	// Grant is passed on to the Locker. Lease.Start is a time from before the store
	// applied the operation, and is zero only if that never left this process.
	// Lease.TTL is the Ticket's Lease unless it is set.
	driver.Grant

	// Unconfirmed is why the store might yet forget what it did, such as a replica
	// that has not acknowledged it. A grant, renewal, keep or record then does not count.
	Unconfirmed error

	// InDoubt says that a copy of the operation got no reply. That copy may have
	// been applied, or may be within the RequestTimeout.
	InDoubt bool

	// Obstacle is what a Watcher says of a ticket that must wait.
	Obstacle Obstacle
}
