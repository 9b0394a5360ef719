package backendtest

import "github.com/distlock/distlock"

// readiness are the properties of Ping.
func readiness() []property {
	return []property{
		{"PingLeavesNothing", pingLeavesNothing},
		{"PingFailsWhileTheStoreIsSilent", pingInSilence},
	}
}

func pingLeavesNothing(w *world) {
	p := w.open()
	w.eventually(func() error { return p.Ping(w.ctx) })
	w.awaitEmpty()
	w.must(p.Shutdown(w.ctx))
	w.want(p.Ping(w.ctx), distlock.ErrShutdown)
}

func pingInSilence(w *world) {
	p := w.openFaulty(longLease)
	p.link.BlackHole()
	w.want(p.Ping(w.ctx), distlock.ErrUnavailable)
	p.link.Heal()
	w.eventually(func() error { return p.Ping(w.ctx) })
}
