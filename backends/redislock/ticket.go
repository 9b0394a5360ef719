package redislock

import (
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/list"
)

// ticket turns a Locker's calls into operations, and their results into answers.
//
// It has one operation in flight at most. Batches overtake each other, and that
// is what keeps a release from overtaking its claim. The Backend's mutex guards
// it, and is never held around a Listener or topology.submit.
type ticket struct {
	*driver.Ticket
	backend *Backend
	id      uint64
	place   list.Node[ticket] // in its lock's waitList

	// These are times by Backend.now.
	expires    time.Duration // Redis has certainly dropped it by then; zero if it never had it
	doubtUntil time.Duration // a claim that got no reply may land until then
	keepUntil  time.Duration

	next      verb // to send when the operation in flight is answered
	inFlight  bool
	granted   bool
	releasing atomic.Bool // also read by the batch that is about to send its claim
	unsure    bool        // a release may have run unseen, so absence proves no loss
}

// Claim implements driver.Backend.
func (b *Backend) Claim(dt *driver.Ticket) {
	if t, ok := dt.State.(*ticket); ok {
		t.request(verbClaim)
		return
	}
	t := &ticket{Ticket: dt, backend: b}
	dt.State = t
	if err := b.layout.check(dt); err != nil {
		dt.Listener.Failed(err)
		return
	}
	if dt.Try {
		t.request(verbTry)
	} else {
		t.request(verbFirst)
	}
}

// Renew implements driver.Backend.
func (b *Backend) Renew(dt *driver.Ticket) {
	t, _ := dt.State.(*ticket)
	t.request(verbRenew)
}

// Release implements driver.Backend.
func (b *Backend) Release(dt *driver.Ticket, keep time.Duration) {
	t, _ := dt.State.(*ticket)
	b.mu.Lock()
	t.releasing.Store(true)
	t.next = verbRelease
	if keep > 0 {
		t.next, t.keepUntil = verbKeep, t.backend.now()+keep
	}
	b.releasing++
	b.stopWaiting(t)
	t.proceed(nil)
}

// request has the ticket looked at: claimed if it waits, renewed if it holds.
func (t *ticket) request(v verb) {
	b := t.backend
	b.mu.Lock()
	switch {
	case t.releasing.Load() || v == verbHeartbeat && t.inFlight:
		b.mu.Unlock()
		return
	case b.closed:
		b.mu.Unlock()
		t.Listener.Failed(driver.ErrClosed)
		return
	case t.id == 0:
		b.lastID++
		t.id = b.lastID
		b.tickets[t.id] = t
	}
	t.next = v
	t.proceed(nil)
}

// proceed sends the next operation if it can, frees the mutex, and calls tell.
func (t *ticket) proceed(tell func()) {
	b := t.backend
	v := t.next
	send := v != 0 && !t.inFlight
	var o op
	switch {
	case send && t.releasing.Load() && t.expires == 0:
		t.next, send = 0, false
		t.released(nil, false)
		tell = func() { t.Listener.Released(nil) }
	case send:
		t.next, t.inFlight = 0, true
		o = t.op(v)
	}
	b.mu.Unlock()
	if tell != nil {
		tell()
	}
	if send {
		b.topology.submit(o)
	}
}

func (t *ticket) lease() time.Duration {
	if t.MaxLease > 0 {
		return min(t.MaxLease, t.backend.ttl)
	}
	return t.backend.ttl
}

// text is the ticket as Redis stores it.
func (t *ticket) text() string {
	text := append(make([]byte, 0, 128), t.backend.owner...)
	text = strconv.AppendUint(append(text, ':'), t.id, 10)
	text = strconv.AppendInt(append(text, ' '), int64(t.Limit), 10)
	text = strconv.AppendInt(append(text, ' '), milliseconds(t.lease()), 10)
	return string(append(text, t.backend.process...))
}

// milliseconds rounds up, since Redis must not expire anything early.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func (t *ticket) op(v verb) op {
	if t.granted && v.claims() {
		v = verbRenew
	}
	o := op{key: t.backend.layout.key(t.Lock), ticket: t.text(), verb: v, followers: t.Followers.Load(), asker: t}
	switch {
	case v == verbRelease:
		o.followers = 0
	case v.claims():
		o.milliseconds = milliseconds(max(t.lease(), t.MinHold))
	case v == verbRenew:
		o.milliseconds = milliseconds(max(t.lease(), t.keepUntil-t.backend.now()))
	case v == verbKeep:
		o.milliseconds = max(milliseconds(t.keepUntil-t.backend.now()), 1)
	}
	return o
}

func isAbandoned(o *op) bool {
	t, ok := o.asker.(*ticket)
	return ok && t.releasing.Load()
}

// answer implements asker.
func (t *ticket) answer(o *op, r result) {
	b := t.backend
	b.mu.Lock()
	t.inFlight = false
	t.account(o, r)
	switch {
	case o.verb == verbRelease || o.verb == verbKeep:
		t.answerRelease(o, r)
	case t.releasing.Load():
		t.proceed(nil)
	case o.verb == verbRenew:
		t.answerRenewal(r)
	default:
		t.answerClaim(o.verb, r)
	}
}

// account notes how long an operation may have made Redis keep the ticket.
func (t *ticket) account(o *op, r result) {
	wrote := !r.sent.IsZero() && r.outcome != outcomeNone
	if o.verb == verbRelease || !wrote && !o.doubtful {
		return
	}
	lands := t.backend.now() + t.backend.requestTimeout()
	t.expires = max(t.expires, lands+max(time.Duration(o.milliseconds)*time.Millisecond, liveness))
	if o.doubtful && o.verb.claims() {
		t.doubtUntil = lands
	}
}

func (t *ticket) answerClaim(v verb, r result) {
	b := t.backend
	switch {
	case r.outcome == outcomeBroken:
		r.err = driver.ErrBroken
	case r.outcome == outcomeGranted && r.unacked != nil && v == verbHeartbeat:
		t.next = verbClaim // which waits for the replicas
		t.proceed(nil)
		return
	case r.err == nil && v != verbHeartbeat:
		// Without replicas nobody can be granted, which is not the same as busy.
		r.err = r.unacked
	}
	switch {
	case r.err != nil && v == verbHeartbeat:
		t.proceed(nil) // it may still have its place, and the next one will tell
	case r.err != nil:
		t.proceed(func() { t.Listener.Failed(r.err) })
	case r.outcome == outcomeGranted:
		t.granted, t.keepUntil = true, r.sent.Sub(b.epoch)+r.roundTrip+t.MinHold
		grant := b.layout.grant(r.serverTime)
		grant.Lease, grant.RoundTrip = driver.Lease{Start: r.sent, TTL: t.lease()}, r.roundTrip
		successor := b.stopWaiting(t)
		t.proceed(func() { t.Listener.Granted(grant) })
		if v == verbHeartbeat && successor != nil {
			successor.request(verbHeartbeat) // its wake-up may have been lost too
		}
	default:
		var successor *ticket
		if !t.Try {
			successor = b.keepWaiting(t, r.outcome == outcomeQueued)
		}
		t.proceed(t.Listener.Waiting)
		if successor != nil {
			successor.request(verbHeartbeat) // it may have lost its place too
		}
	}
}

func (t *ticket) answerRenewal(r result) {
	t.proceed(func() {
		switch {
		case r.outcome == outcomeNone:
			t.Listener.Lost(driver.ErrGone)
		case r.outcome == outcomeBroken:
			t.Listener.Lost(driver.ErrBroken)
		case r.err != nil:
			t.Listener.Failed(r.err)
		case r.unacked != nil:
			t.Listener.Failed(r.unacked)
		default:
			t.Listener.Renewed(driver.Lease{Start: r.sent, TTL: t.lease()})
		}
	})
}

func (t *ticket) answerRelease(o *op, r result) {
	err := r.err
	if o.verb == verbKeep && r.outcome == outcomeDone {
		err = r.unacked
	}
	switch {
	case r.outcome == outcomeNone && t.granted && !t.unsure && !o.doubtful:
		err = driver.ErrGone
	case err != nil && t.backend.now() > t.expires:
		err = nil
	case err != nil:
		t.unsure = true
	}
	t.released(err, o.verb == verbKeep)
	t.proceed(func() { t.Listener.Released(err) })
}

// released ends one attempt at a release, and the ticket unless it failed.
func (t *ticket) released(err error, kept bool) {
	b := t.backend
	b.releasing--
	if err != nil && !errors.Is(err, driver.ErrGone) {
		return
	}
	delete(b.tickets, t.id)
	if t.doubtUntil > 0 && !kept {
		// The script refuses the stray claim from doubtUntil on, so one more
		// release then is the last word.
		key, text := b.layout.key(t.Lock), t.text()
		time.AfterFunc(t.doubtUntil-t.backend.now(), func() { b.releaseStray(key, text) })
	}
}

// releaseStray removes a ticket that is this Backend's, but that nobody wants.
func (b *Backend) releaseStray(key, ticket string) {
	b.topology.submit(op{key: key, ticket: ticket, verb: verbStray, asker: askerFunc(func(result) {})})
}

// snapshot returns the tickets for which want, called under the mutex, is true.
func (b *Backend) snapshot(want func(*ticket) bool) []*ticket {
	b.mu.Lock()
	defer b.mu.Unlock()
	var found []*ticket
	for _, t := range b.tickets {
		if !t.releasing.Load() && want(t) {
			found = append(found, t)
		}
	}
	return found
}

// endTickets refuses new claims, and tells every ticket's Locker.
func (b *Backend) endTickets() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	for _, t := range b.snapshot(func(*ticket) bool { return true }) {
		// A Granted may be on its way, so the Locker is told both ways.
		t.Listener.Failed(driver.ErrClosed)
		t.Listener.Lost(driver.ErrClosed)
	}
}
