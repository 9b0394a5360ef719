package backendtest

import (
	"sync/atomic"

	"github.com/distlock/distlock/backends/driver"
)

// spy is a Backend that counts claims and confirmed releases, and notes the last grant.
type spy struct {
	driver.Backend
	claims, releases atomic.Int32
	grant            atomic.Pointer[driver.Grant]
}

type spyListener struct {
	driver.Listener
	spy *spy
}

func (s *spy) Claim(t *driver.Ticket) {
	s.claims.Add(1)
	if _, watched := t.Listener.(spyListener); !watched {
		t.Listener = spyListener{t.Listener, s}
	}
	s.Backend.Claim(t)
}

func (l spyListener) Granted(g driver.Grant) {
	l.spy.grant.Store(&g)
	l.Listener.Granted(g)
}

func (l spyListener) Released(err error) {
	if err == nil {
		l.spy.releases.Add(1)
	}
	l.Listener.Released(err)
}
