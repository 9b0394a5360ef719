package backendtest

import (
	"context"
	"errors"
	"time"

	"github.com/distlock/distlock"
)

// ttlIsHonouredOrRefused kills a holder after several renewals, since each of them
// has to keep to the TTL too.
func ttlIsHonouredOrRefused(w *world) {
	const ttl = shortLease
	switch {
	case w.harness.Sessions:
		w.Skip("only the trait Sessions tells a Locker to refuse TTL")
	case w.Sessions:
		w.want(w.open().Do(w.ctx, w.key, w.never, distlock.TTL(ttl)), errors.ErrUnsupported)
		return
	}
	a, b := w.openFaulty(longLease), w.open()
	lock, waiter := a.hold(w.key, distlock.TTL(ttl)), b.start(w.key)
	time.Sleep(ttl * 5 / 4)
	waiter.waits()
	w.must(context.Cause(lock.Context()))
	a.link.Cut()
	w.within(ttl, waiter.passes)
	w.want(context.Cause(lock.Context()), distlock.ErrLost)
}
