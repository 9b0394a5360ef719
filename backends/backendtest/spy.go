package backendtest

import (
	"sync/atomic"

	"github.com/distlock/distlock/backends/driver"
)

// spy is a Backend that counts claims and confirmed releases.
type spy struct {
	driver.Backend
	claims, releases atomic.Int32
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

func (l spyListener) Released(err error) {
	if err == nil {
		l.spy.releases.Add(1)
	}
	l.Listener.Released(err)
}
