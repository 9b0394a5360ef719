package backendtest

import (
	"errors"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
)

// traits are the properties that hold a backend to what it declares, so that no
// trait is a way around the suite.
func traits() []property {
	return []property{
		{"MissingFeaturesAreRefused", missingFeaturesAreRefused},
		{"DeclaredLeaseIsTheOneGranted", declaredLease},
	}
}

// traitsOf adds what the Harness says to what the backend declares.
func (h Harness) traitsOf(backend driver.Backend) driver.Traits {
	t := driver.TraitsOf(backend)
	t.InProcess = t.InProcess || h.InProcess
	t.Sessions = t.Sessions || h.Sessions
	return t
}

func (w *world) needsTokens() {
	if w.NoTokens {
		w.Skip("the store has no tokens")
	}
}

func (w *world) needsModes() {
	if w.NoModes {
		w.Skip("the store has no Fair, Shared or MaxHolders")
	}
}

func (w *world) needsInspection() {
	if w.NoInspection {
		w.Skip("the store cannot list or break locks, or describe their queues")
	}
}

// ifModes returns a mode that a property can also do without.
func (w *world) ifModes(mode distlock.Option) distlock.Option {
	if w.NoModes {
		return distlock.Option{}
	}
	return mode
}

func missingFeaturesAreRefused(w *world) {
	a := w.open()
	if w.NoModes {
		for _, mode := range []distlock.Option{distlock.Fair(), distlock.Shared(), distlock.MaxHolders(2)} {
			w.want(a.Do(w.ctx, w.key, w.never, mode), errors.ErrUnsupported)
		}
	}
	if !w.Once {
		w.want(a.Do(w.ctx, w.key, w.never, distlock.Once(time.Second)), errors.ErrUnsupported)
	}
	lock := a.hold(w.key)
	w.token(lock.Context(), w.key)
	if w.NoInspection {
		_, err := a.List(w.ctx, scope)
		w.want(err, errors.ErrUnsupported)
		w.want(a.Break(w.ctx, w.key), errors.ErrUnsupported)
	}
	w.must(lock.Release())
}

func declaredLease(w *world) {
	watched := &spy{Backend: w.openWith(shortLease).backend}
	w.newProcess(watched).hold(w.key)
	declared := driver.TraitsOf(watched.Backend).Lease
	if granted := watched.grant.Load().Lease.TTL; declared != 0 && declared != granted {
		w.Errorf("the backend declares a lease of %v, and granted one of %v", declared, granted)
	}
}
