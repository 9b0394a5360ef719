package queue

import (
	"errors"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/list"
)

// A turn is long enough to make the round trips between two turns a small part
// of the whole, and short enough that other processes hardly notice it.
const (
	minTurn        = 10 * time.Millisecond
	maxTurn        = 250 * time.Millisecond
	turnRoundTrips = 32
)

var errLateGrant = errors.New("the grant arrived too near the end of its lease")

// ticket is one of a lane's places in the store. It is its own driver.Listener.
type ticket struct {
	driver.Ticket
	node   list.Node[ticket] // in the lane's pending or granted tickets
	lane   *lane
	holds  list.List[Hold]
	leaver *Hold // who awaits the answer to the release

	grantedAt moment
	turnEnd   moment
	keepUntil moment
	lease

	token    int64
	pace     time.Duration
	spare    int32
	admitted int32
	failures int32 // of renewals in a row, and then of releases
	state    ticketState
	asking   bool // a Claim or Renew is unanswered
}

type ticketState uint8

const (
	pending ticketState = iota
	granted
	lost // out of its lane, and kept for the holders who are still running
	released
)

func (l *lane) claim() {
	t := &ticket{lane: l}
	t.Lock, t.Listener = l.queue.name, t
	t.Limit, t.Fair, t.MaxLease, t.MinHold = l.mode.Limit, l.mode.Fair, l.mode.MaxLease, l.mode.MinHold
	t.Try = l.overdue.Len() == l.line.Len()
	l.pending.Push(&t.node, t)
	if l.pending.Len() == 1 && l.granted.Len() == 0 {
		t.Followers.Store(l.followers())
	}
	l.shard.count(+1)
	t.ask()
}

func (t *ticket) send(v verb, keep time.Duration) {
	s := t.lane.shard
	s.outbox = append(s.outbox, call{t, v, keep})
}

// ask claims a pending ticket or renews a granted one, unless that is in flight.
func (t *ticket) ask() {
	switch {
	case t.asking:
	case t.state == pending:
		t.lane.asking++
		t.send(claim, 0)
	default:
		t.send(renew, 0)
	}
	t.asking = true
}

// stopAsking is the end of ask.
func (t *ticket) stopAsking() {
	if t.asking && t.state == pending {
		t.lane.asking--
	}
	t.asking = false
}

// Waiting implements driver.Listener.
func (t *ticket) Waiting() {
	l := t.lane
	l.shard.mu.Lock()
	defer l.shard.unlock()
	if t.state != pending {
		return
	}
	t.stopAsking()
	l.answered(l.shard.now())
	if t.Try {
		t.release() // a patient caller who has come since gets a ticket that queues
	}
	l.settle()
}

// Granted implements driver.Listener.
func (t *ticket) Granted(g driver.Grant) {
	l := t.lane
	l.shard.mu.Lock()
	defer l.shard.unlock()
	if t.state != pending {
		return
	}
	now := l.shard.now()
	if g.Lease.TTL > 0 && now-g.Lease.Start.Sub(l.shard.epoch) > g.Lease.TTL/4*3 {
		t.release()
		l.fail(errLateGrant)
		return
	}
	t.stopAsking()
	t.detach()
	t.state = granted
	l.granted.Push(&t.node, t)
	t.token, t.spare, t.pace = g.Token, g.SpareTokens, g.TokenPace
	t.grantedAt, t.turnEnd = now, now
	if g.RoundTrip > 0 {
		// It grows slowly, since one slow answer is a busy machine and not a slow link.
		s := l.shard
		s.turn = max(min(turnRoundTrips*g.RoundTrip, s.turn+s.turn/4, maxTurn), minTurn)
		t.turnEnd += s.turn
	}
	if t.extend(g.Lease, now); t.ttl > 0 {
		t.turnEnd = min(t.turnEnd, t.deadline-t.ttl/2) // a lease near its end is not handed on
	}
	if t.admit(now); t.holds.Len() == 0 {
		t.release()
	}
	l.answered(now)
	l.settle()
}

// admit lets in whoever may enter on t: the next waiter, or all waiting readers.
// Those who waited for the grant enter whether or not it comes with a turn.
func (t *ticket) admit(now moment) {
	l := t.lane
	if t.admitted > 0 && (now >= t.turnEnd || t.keepUntil > now) {
		return
	}
	for h := range l.line.All() {
		token := t.token
		if !l.shared() {
			if t.holds.Len() > 0 || t.admitted > t.spare {
				return
			}
			token = t.nextToken(now)
		}
		t.admitted++
		l.unlink(h)
		t.holds.Push(&h.node, h)
		h.ticket, h.token = t, token
		h.signal(holding)
	}
}

// nextToken keeps local tokens behind the store's clock, from which the next
// grant takes its own. Only an empty critical section ever spins here, and for
// about a microsecond.
func (t *ticket) nextToken(now moment) int64 {
	for due := t.grantedAt + time.Duration(t.admitted)*t.pace; now < due; {
		now = t.lane.shard.now()
	}
	if t.token == 0 {
		return 0
	}
	return t.token + int64(t.admitted)
}

func (t *ticket) leave(h *Hold, now moment) {
	t.checkDeadline(now)
	t.holds.Remove(&h.node)
	h.state = idle
	if t.state == granted {
		t.admit(now)
	}
	if t.holds.Len() == 0 {
		t.releaseFor(h)
	}
	t.lane.settle()
}

// Failed implements driver.Listener.
func (t *ticket) Failed(err error) {
	l := t.lane
	l.shard.mu.Lock()
	defer l.shard.unlock()
	switch t.state {
	case pending:
		t.release()
		l.fail(err)
	case granted:
		t.renewalFailed(err)
	default:
	}
}

// detach takes t out of its lane.
func (t *ticket) detach() {
	switch t.state {
	case pending:
		t.lane.pending.Remove(&t.node)
	case granted:
		t.lane.granted.Remove(&t.node)
		t.lane.shard.stopAlarm(&t.alarm)
	default:
	}
}

// releaseFor releases t, and has h await the answer.
func (t *ticket) releaseFor(h *Hold) {
	h.state, h.ticket, t.leaver = leaving, t, h
	t.release()
}

func (t *ticket) release() {
	if t.state == released {
		return
	}
	t.stopAsking()
	t.detach()
	t.state, t.failures = released, 0
	t.sendRelease()
}

func (t *ticket) sendRelease() {
	var keep time.Duration
	if t.keepUntil > 0 {
		keep = max(t.keepUntil-t.lane.shard.now(), 0)
	}
	t.send(release, keep)
}

// Released implements driver.Listener.
func (t *ticket) Released(err error) {
	s := t.lane.shard
	s.mu.Lock()
	defer s.unlock()
	if t.state != released || t.failures < 0 {
		return
	}
	gone := errors.Is(err, driver.ErrGone)
	if h := t.leaver; h != nil {
		if gone && h.err == nil {
			h.owner.Lose(t.Lock, err)
		}
		t.leaver = nil
		h.signal(idle)
	}
	first := t.failures == 0
	if first {
		s.count(-1)
	}
	if err == nil || gone || errors.Is(err, driver.ErrClosed) {
		t.failures = -1
		return
	}
	if first && t.admitted > 0 {
		s.warn("distlock: a release failed, and is being retried", t.Lock, err)
	}
	t.failures++
	time.AfterFunc(backoff.Delay(int(t.failures)), func() {
		s.mu.Lock()
		defer s.unlock()
		t.sendRelease()
	})
}
