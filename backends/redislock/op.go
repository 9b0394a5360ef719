package redislock

import (
	"errors"
	"time"
)

// verb is what an operation asks of the script.
type verb byte

const (
	verbFirst     verb = 'f' // a ticket's first claim: queue it, and grant it if its time has come
	verbClaim     verb = 'c' // the same, later
	verbTry       verb = 't' // grant it now, or leave nothing
	verbHeartbeat verb = 'h' // a claim that nobody awaits, which shows that the owner lives
	verbRenew     verb = 'r'
	verbRelease   verb = 'x'
	verbKeep      verb = 'k' // let a granted ticket expire after the given time
	verbStray     verb = 's' // release a ticket that its owner has forgotten, unless it is kept
	verbBreak     verb = 'b'
	verbSweep     verb = 'w' // remove the lock if all its tickets have expired
)

func (v verb) claims() bool {
	return v == verbFirst || v == verbClaim || v == verbTry || v == verbHeartbeat
}

// needsAck reports whether the operation counts only once replicas have it.
func (v verb) needsAck() bool {
	return v == verbFirst || v == verbClaim || v == verbTry || v == verbRenew || v == verbKeep
}

// outcome is the script's answer to an operation.
type outcome byte

const (
	outcomeGranted outcome = 'G'
	outcomeQueued  outcome = 'Q' // it was not in the queue, and now is
	outcomeWaiting outcome = 'W'
	outcomeDone    outcome = 'D'
	outcomeNone    outcome = 'N' // the ticket does not hold the lock, and is not queued
	outcomeBroken  outcome = 'B'
	outcomeLate    outcome = 'L'
	outcomeError   outcome = 'E'
	// outcomeMustExpand asks for the operation again, with a spare key. It stays within the Cluster's code.
	outcomeMustExpand outcome = 'X'
)

// op is one operation on one lock.
type op struct {
	key, ticket  string
	milliseconds int64
	followers    int32
	verb         verb
	redirects    uint8
	expansion    expansion
	asking       bool // it follows an ASK redirection
	doubtful     bool // an earlier copy got no reply, and may have run or may yet
	asker        asker
}

// expansion says whether an operation on a Cluster may turn a lone holder into a queue.
type expansion uint8

const (
	expansionUnknown expansion = iota
	expansionNeeded
	expansionForgone // a renewal would have liked to, but the slot is migrating
)

// asker gets an operation's result, exactly once.
type asker interface {
	answer(o *op, r result)
}

// result is what became of an operation.
type result struct {
	outcome    outcome
	err        error
	unacked    error     // why it does not count, though it ran
	sent       time.Time // zero if it never left
	roundTrip  time.Duration
	serverTime int64 // in microseconds
}

// askerFunc is an asker that is not a ticket.
type askerFunc func(result)

func (f askerFunc) answer(_ *op, r result) { f(r) }

var errLate = errors.New("the request reached Redis too late")

func fail(ops []op, r result) {
	for i := range ops {
		ops[i].asker.answer(&ops[i], r)
	}
}

// failClaims answers the claims among ops that refuse picks, unsent, and returns
// the other operations.
func failClaims(ops []op, err error, refuse func(*op) bool) []op {
	kept := 0
	for i := range ops {
		if o := &ops[i]; o.verb.claims() && refuse(o) {
			o.asker.answer(o, result{err: err})
		} else {
			ops[kept] = *o
			kept++
		}
	}
	return ops[:kept]
}
