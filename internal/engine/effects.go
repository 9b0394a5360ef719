package engine

import "github.com/distlock/distlock/backends/driver"

// effects is what a change to a ticket calls for once the mutex is free. It is a
// value, and not a list of functions, so that the hot path allocates nothing.
//
// The effects of two changes may be carried out in either order. The Listener
// allows that, and a ticket's operations cannot swap, as only one is in flight.
type effects struct {
	news  news
	err   error        // for failed, lost and released
	grant driver.Grant // for granted and renewed

	send bool    // the ticket's op
	poll *ticket // another waiter, to be sent a heartbeat
}

// news names a method of driver.Listener.
type news uint8

const (
	noNews news = iota
	stillWaiting
	granted
	renewed
	failed
	lost
	released
)

func (then *effects) tell(n news, err error) { then.news, then.err = n, err }

func (t *ticket) carryOut(then *effects) {
	switch then.news {
	case noNews:
	case stillWaiting:
		t.caller.Listener.Waiting()
	case granted:
		t.caller.Listener.Granted(then.grant)
	case renewed:
		t.caller.Listener.Renewed(then.grant.Lease)
	case failed:
		t.caller.Listener.Failed(then.err)
	case lost:
		t.caller.Listener.Lost(then.err)
	case released:
		t.caller.Listener.Released(then.err)
	}
	if then.send {
		t.engine.transport.Send(&t.op)
	}
	if then.poll != nil {
		then.poll.request(Heartbeat)
	}
}
