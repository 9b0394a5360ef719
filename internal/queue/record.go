package queue

import (
	"errors"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// Record is a success on its way to the store. It travels with a ticket's release,
// and is retried with it for as long as its window lasts.
type Record struct {
	ticket *ticket
	until  Moment
	err    error         // why it is not stored, so far
	ended  bool          // it is stored, or never will be
	done   chan struct{} // made only if a caller has to block; closed when it ends
}

// Remember has the store keep a record of h's lock for the window. h must have
// entered, and may have lost the lock since. The record goes with the release that
// Leave begins, unless apart is set or it is too late for that.
func (h *Hold) Remember(window time.Duration, apart bool) *Record {
	s := h.group.shard
	s.mu.Lock()
	defer s.unlock()
	r := &Record{ticket: h.ticket, until: s.now() + window, err: errSilent}
	if h.state == holding && !apart {
		r.ticket.record = r
		return r
	}
	// A ticket that is never claimed carries it.
	r.ticket = &ticket{group: h.group, state: releasing, record: r}
	r.ticket.stored = driver.Ticket{Lock: h.ticket.stored.Lock, Listener: r.ticket, Limit: 1}
	s.count(+1)
	r.ticket.sendRelease()
	return r
}

// Lock returns the name of the record's lock.
func (r *Record) Lock() string { return r.ticket.stored.Lock }

// Await blocks until the record is stored, or until the allowance after since. It
// returns why the record may be missing.
func (r *Record) Await(since Moment) error {
	s := r.ticket.group.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.ended {
		r.done = make(chan struct{})
		s.mu.Unlock()
		select {
		case <-r.done:
		case <-time.After(since + allowance - s.now()):
		}
		s.mu.Lock()
	}
	return r.err
}

// remaining returns the Remember of the ticket's next release. It is positive
// until the record has ended, so that the release's answer is the record's too.
func (r *Record) remaining(now Moment) time.Duration {
	if r.ended {
		return 0
	}
	return max(r.until-now, time.Millisecond)
}

// answered takes in the answer to a release. After a refusal the next release goes
// without the record, which would otherwise keep the lock from being freed.
func (r *Record) answered(err error, now Moment) {
	if r.ended {
		return
	}
	if errors.Is(err, driver.ErrGone) {
		err = nil
	}
	r.err = err
	r.ended = err == nil || isLasting(err) || now >= r.until
	if r.ended && r.done != nil {
		close(r.done)
	}
}
