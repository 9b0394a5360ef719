package backendtest

import (
	"context"
	"time"

	"github.com/distlock/distlock"
)

// lifetimes are the properties of how long a lock is held.
func lifetimes() []property {
	return []property{
		{"WaitHoldAndLeaseAreIndependent", untangledSettings},
		{"LeaseEndsTheHoldOfAStuckFunction", leaseEndsTheHold},
		{"LeaseDoesNotDelayARelease", leaseDoesNotDelayRelease},
		{"HoldAtLeastKeepsOthersOutAfterTheReturn", holdAtLeast},
		{"HoldAtLeastDoesNotCutALongerRunShort", holdAtLeastIsNoLimit},
		{"HoldAtLeastOutlivesItsProcess", holdAtLeastOutlivesProcess},
	}
}

// A hold may outlast its wait and its lease, and a wait may outlast a lease.
func untangledSettings(w *world) {
	a, b := w.openWith(shortLease), w.openWith(shortLease)
	lock := a.hold(w.key, distlock.Wait(shortLease/2))
	waiter := b.start(w.key, distlock.Wait(patience))
	time.Sleep(shortLease * 3 / 2)
	waiter.waits()
	w.must(context.Cause(lock.Context()))
	w.must(lock.Release())
	w.within(0, waiter.passes)
}

func leaseEndsTheHold(w *world) {
	const lease = 2 * time.Second
	a, b := w.open(), w.open()
	start := time.Now()
	value, err := distlock.Call(w.ctx, a.Locker, w.key, func(ctx context.Context) (string, error) {
		w.within(lease, func() { b.hold(w.key) })
		w.want(context.Cause(ctx), distlock.ErrLost)
		w.notBefore(start, lease)
		return "late", nil
	}, distlock.Lease(lease))
	w.want(err, distlock.ErrLost)
	if value != "late" {
		w.Errorf("Call returned %q, not the function's value", value)
	}
	a.findsBusy(w.key) // the late return has not freed the next holder's lock
}

func leaseDoesNotDelayRelease(w *world) {
	lock := w.open().hold(w.key, distlock.Lease(time.Hour))
	w.open().findsFreeAfter(w.key, func() { w.must(lock.Release()) })
}

func holdAtLeast(w *world) {
	const least = shortLease * 3 / 2 // a lease alone would end sooner
	a, b := w.openWith(shortLease), w.open()
	start := time.Now()
	w.within(0, func() { a.visit(w.key, distlock.HoldAtLeast(least)) })
	w.awaitKept(w.key)
	a.findsBusy(w.key)
	w.within(least, b.start(w.key).passes)
	w.notBefore(start, least)
}

func holdAtLeastIsNoLimit(w *world) {
	a, b := w.open(), w.open()
	lock := a.hold(w.key, distlock.HoldAtLeast(moment))
	time.Sleep(3 * moment)
	b.findsBusy(w.key)
	b.findsFreeAfter(w.key, func() { w.must(lock.Release()) })
}

func holdAtLeastOutlivesProcess(w *world) {
	if w.InProcess || w.harness.Sessions {
		w.Skip("this store's locks end with their Backend")
	}
	const least = 2 * time.Second
	a, b := w.open(), w.open()
	start := time.Now()
	a.visit(w.key, distlock.HoldAtLeast(least))
	w.must(a.backend.Close())
	w.within(least, b.start(w.key).passes)
	w.notBefore(start, least)
}
