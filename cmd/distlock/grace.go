package main

import (
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// timedBackend notes the length of the lease that it is granted. The URL cannot
// tell: ZooKeeper may shorten the session that it is asked for.
type timedBackend struct {
	driver.Backend
	ttl atomic.Int64
}

type timedListener struct {
	driver.Listener
	backend *timedBackend
}

func (b *timedBackend) Claim(t *driver.Ticket) {
	if _, seen := t.Listener.(timedListener); !seen {
		t.Listener = timedListener{t.Listener, b}
	}
	b.Backend.Claim(t)
}

func (l timedListener) Granted(g driver.Grant) {
	l.backend.ttl.Store(int64(g.Lease.TTL))
	l.Listener.Granted(g)
}

// grace is the time from SIGTERM to SIGKILL. A holder hears of a loss a tenth of
// its lease, or for a broken lock 1 s, before another may enter. The command gets
// half of that, and the other half is for the kill to take effect.
func (b *timedBackend) grace() time.Duration {
	return min(time.Duration(b.ttl.Load())/10, time.Second) / 2
}
