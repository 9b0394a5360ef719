package main

import (
	"fmt"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// record is what one call did with one lock. It has no pointers, since it lives
// in a mapped file.
type record struct {
	asked   moment
	entered moment // when the function first saw the lock good
	good    moment // when it last did
	ended   moment // when Do returned; never, if the worker was killed
	token   int64
	batch   moment // when its batch began, which names the batch within its worker

	worker  int32
	limit   driver.Mode
	lock    lockID
	style   style
	outcome outcome
	breach  breach
	runs    uint8 // how many batches it was in
	nested  bool  // it re-entered another call's lock
	extra   bool  // it is a set's second lock or later, so the call is counted already
	fenced  bool  // the register refused its token
}

func (r *record) wasLive() bool { return r.entered != 0 && r.good >= r.entered }

// excludesUntil returns the last moment at which r had the right to its lock.
func (r *record) excludesUntil() moment {
	if r.style == holdAtLeast && r.outcome == released {
		return max(r.good, r.asked.add(minimumHold)) // the function began later still
	}
	return r.good
}

// describe gives r's times in seconds from start.
func (r *record) describe(start moment) string {
	return fmt.Sprintf("lock=%v worker=%d style=%v mode=%v nested=%t token=%d asked=%s entered=%s good=%s ended=%s outcome=%v fenced=%t batch=%s runs=%d",
		r.lock, r.worker, r.style, r.limit, r.nested, r.token,
		r.asked.from(start), r.entered.from(start), r.good.from(start), r.ended.from(start), r.outcome, r.fenced, r.batch.from(start), r.runs)
}

func (m moment) from(start moment) string {
	if m == 0 {
		return "never"
	}
	return fmt.Sprintf("%.6f", float64(m-start)/float64(time.Second))
}

// outcome is how a call ended.
type outcome uint8

const (
	unfinished outcome = iota
	released
	lost
	leaseOver // lost, as its Lease asked
	panicked
	busy
	unavailable
	canceled
	duplicate
	unrecorded // it succeeded under Once, and was told ErrNotRecorded
	outcomes
)

func (o outcome) String() string {
	return [...]string{"unfinished", "released", "lost", "lease-over", "panicked", "busy", "unavailable", "canceled", "duplicate", "unrecorded"}[o]
}

// breach is a broken promise that a worker can see by itself.
type breach uint8

const (
	_ breach = iota
	wrongError
	untoldLoss
	changedToken
	fencedWhileLive
	wrongResult
)

func (b breach) String() string {
	return [...]string{
		wrongError:      "Do's error does not fit what happened",
		untoldLoss:      "the lock was lost and the context had not ended",
		changedToken:    "a nested call got another token",
		fencedWhileLive: "the register refused a live holder",
		wrongResult:     "a batch's caller got another's result",
	}[b]
}
