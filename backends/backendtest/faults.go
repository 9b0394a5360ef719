package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock"
)

// faults are the properties under a failing network. The longest come first.
func faults() []property {
	return []property{
		{"HolderOutlivesAFailedRenewal", failedRenewal},
		{"AbandonedAcquireThatArrivesLateLeavesNoTicket", abandonedLateRequest},
		{"AbandonedAcquireWithALateReplyLeavesNoTicket", abandonedLateReply},
		{"CutOffHolderIsToldFirst", cutOffHolder},
		{"DeadHoldersPermitComesBack", deadPermit},
		{"DeadHoldersLeaseEndsItsHold", deadLeaseHolder},
		{"TTLIsHonouredOrRefused", ttlIsHonouredOrRefused},
		{"DeadWaitersDelayOthersOnce", deadWaiters},
		{"StoppedServerIsUnavailableInTime", func(w *world) { unansweringServer(w, Link.Cut) }},
		{"SilentServerIsUnavailableInTime", func(w *world) { unansweringServer(w, Link.BlackHole) }},
		{"RetriedAcquireTakesOneTicket", retriedAcquire},
		{"RetriedReleaseIsNoLoss", retriedRelease},
		{"ReleaseInAnOutageLandsAfterIt", releaseInOutage},
		{"WaiterWhoMissedItsWakeUpEnters", lostWakeUp},
	}
}

// reconnection is what a Backend may take to come back after a short outage.
const reconnection = 2 * time.Second

// blink breaks the link's connections and heals it at once.
func blink(link Link) {
	link.Cut()
	link.Heal()
}

func failedRenewal(w *world) {
	const lease = 12 * time.Second // what is left of it after the outage must outlast a slow reconnection
	a, b := w.openFaulty(lease), w.open()
	lock, waiter := a.hold(w.key), b.start(w.key)
	time.Sleep(lease / 8)
	a.link.Cut()
	time.Sleep(lease / 4) // renewals are a quarter of a lease apart
	a.link.Heal()
	time.Sleep(lease + lease/8)
	waiter.waits()
	w.must(lock.Release())
	waiter.passes()
}

// abandonAcquire starts a fault, and gives up on a call that it holds up. A Backend
// whose connections were all busy may get round a stall on a new one, but not for ever.
func (w *world) abandonAcquire(p *process, fault func()) {
	w.Helper()
	var abandoned *call
	w.eventually(func() error {
		fault()
		abandoned = p.start(w.key)
		w.pause(moment)
		select {
		case <-abandoned.done:
			abandoned.passes()
			return errors.New("the fault holds up no call")
		default:
			return nil
		}
	})
	abandoned.cancel()
	w.within(0, func() { abandoned.ends(context.Canceled) })
}

// The clean-up goes over a new connection, and the claim arrives after it.
func abandonedLateRequest(w *world) {
	const lease = 15 * time.Second
	a, b := w.openFaulty(lease), w.open()
	watched := &spy{Backend: a.backend}
	var released int32
	w.abandonAcquire(w.newProcess(watched), func() {
		released = watched.releases.Load()
		a.link.Stall()
	})
	// A Backend may instead keep the clean-up behind the claim, and confirm nothing.
	_ = poll(lease, func() error {
		if watched.releases.Load() == released {
			return errors.New("no release is confirmed")
		}
		return nil
	})
	a.link.Heal()
	w.pause(moment)
	w.within(lease/3, b.start(w.key).passes)
}

func abandonedLateReply(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	w.abandonAcquire(a, func() { a.link.DelayReplies(time.Hour) })
	a.link.Heal()
	w.within(reconnection, b.start(w.key).passes)
}

func cutOffHolder(w *world) {
	a, b := w.openFaulty(shortLease), w.open()
	lock := a.hold(w.key)
	token := w.token(lock.Context(), w.key)
	next := b.start(w.key)
	a.link.BlackHole()
	w.within(shortLease, func() { w.succeeds(next, lock, token) })

	// Back in touch, it neither regains the lock nor frees the new holder's.
	a.link.Heal()
	w.want(lock.Release(), distlock.ErrLost)
	a.visit(scope.Key("another"))
	a.findsBusy(w.key)
	next.passes()
}

func deadPermit(w *world) {
	w.needsModes()
	a, b, two := w.openFaulty(shortLease), w.open(), distlock.MaxHolders(2)
	alive, dead := b.hold(w.key, two), a.hold(w.key, two)
	a.link.Cut()
	w.within(shortLease, func() { b.hold(w.key, two) })
	w.want(context.Cause(dead.Context()), distlock.ErrLost)
	w.must(alive.Release())
}

func deadLeaseHolder(w *world) {
	if w.Sessions {
		w.Skip("a dead holder's lock lasts as long as its session")
	}
	const lease = 2 * time.Second
	a, b := w.openFaulty(longLease), w.open()
	lock := a.hold(w.key, distlock.Lease(lease))
	a.link.Cut()
	w.within(lease, func() { b.hold(w.key) })
	w.want(context.Cause(lock.Context()), distlock.ErrLost)
}

func deadWaiters(w *world) {
	const dead = 100
	lease, delay := longLease, 2*time.Second
	if w.Sessions {
		lease, delay = shortLease, shortLease
	}
	a, b := w.openFaulty(lease), w.open()
	lock := w.open().hold(w.key)
	for range dead {
		a.start(w.key, w.ifModes(distlock.Fair()))
	}
	w.awaitQueue(w.key, 1, dead)
	live := b.start(w.key)
	w.awaitQueue(w.key, 1, dead+1)
	a.link.Cut()
	w.must(lock.Release())
	w.within(delay, func() { live.enters() })
	w.cancel()
}

func unansweringServer(w *world, fail func(Link)) {
	const wait = 3 * time.Second
	a, b, taken := w.openFaulty(longLease), w.open(), scope.Key("taken")
	b.hold(taken)
	queued := a.start(taken, distlock.Wait(wait))
	w.awaitQueue(taken, 1, 1)
	fail(a.link)

	w.within(wait+allowance, func() {
		for _, c := range []*call{
			a.start(scope.Key(1), distlock.Wait(0)),
			a.start(scope.Key(2), distlock.Wait(wait)),
			a.start(distlock.All(numbered(20)...), distlock.Wait(wait), w.ifModes(distlock.Shared())),
			queued, // it last heard "busy", which is no longer known
		} {
			c.ends(distlock.ErrUnavailable)
		}
	})
	ctx, cancel := context.WithTimeout(w.ctx, moment)
	defer cancel()
	w.within(moment, func() {
		if _, err := a.Status(ctx, taken); err == nil {
			w.Error("Status succeeded without a server")
		}
	})
	a.link.Heal()
	a.visit(w.key)
}

func retriedAcquire(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	// First on an idle lock, and then behind a holder.
	for ahead := range 2 {
		var holder *distlock.Lock
		if ahead > 0 {
			holder = b.hold(w.key)
		}
		a.link.DropReplies()
		retried := a.start(w.key)
		// A backend that needs two requests for a claim gets no further than the first.
		_ = poll(time.Second, func() error {
			_, err := w.queueIs(w.key, 1, ahead)
			return err
		})
		blink(a.link)
		if holder != nil {
			w.must(holder.Release())
		}
		lock := retried.enters()
		w.awaitQueue(w.key, 1, 0)
		b.findsFreeAfter(w.key, func() { w.must(lock.Release()) })
	}
}

func retriedRelease(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	lock, next := a.hold(w.key), b.start(w.key)
	w.awaitQueue(w.key, 1, 1)
	a.link.DropReplies()
	released := make(chan error, 1)
	w.background.Go(func() { released <- lock.Release() })
	// The release may be stuck behind another request that lost its reply.
	select {
	case <-next.done:
	case <-time.After(moment):
	}
	blink(a.link)
	w.must(<-released)
	w.within(reconnection, func() { next.enters() })

	a.visit(scope.Key("after the retry"))
	a.findsBusy(w.key)
	next.passes()
}

func releaseInOutage(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	lock, next := a.hold(w.key), b.start(w.key)
	a.link.Cut()
	w.within(allowance, func() { w.must(lock.Release()) })
	next.staysOut()
	a.link.Heal()
	w.within(reconnection, next.passes)
}

func lostWakeUp(w *world) {
	a, b := w.openFaulty(longLease), w.open()
	for _, fail := range []func(Link){Link.Cut, Link.DropReplies} {
		lock, waiter := b.hold(w.key), a.start(w.key)
		w.awaitQueue(w.key, 1, 1)
		fail(a.link)
		w.must(lock.Release())
		w.pause(moment)
		a.link.Heal()
		w.within(reconnection, waiter.passes)
	}
}
