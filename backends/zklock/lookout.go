package zklock

// The lookout notices that an address no longer leads to the data that the session
// knows. The Conn does not: a server that is behind a client hangs up on it without
// a word, and an open connection stays with the old server when an address moves.
//
// It compares zxids, which only rise while an ensemble keeps its data.

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// lookoutPeriod is how often holders who hear nothing ask after their servers.
	lookoutPeriod = 200 * time.Millisecond
	// reportTimeout leaves time to ask again within settlingTime, since a server that
	// is starting may accept a connection and forget it.
	reportTimeout = 700 * time.Millisecond
)

var (
	errForgot = errors.New("ZooKeeper lost its data, or its address now leads to another ensemble")
	errMoved  = errors.New("the address now leads to another server")
)

// lookoutLoop returns when the session is done.
func (s *session) lookoutLoop(ctx context.Context) {
	ticker := time.NewTicker(lookoutPeriod)
	defer ticker.Stop()
	checkedAt, floor := time.Now(), int64(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		k, up, timeout := s.socket, s.up, s.negotiated
		overdue := time.Since(s.heard) > timeout/heartbeatsPerTimeout+lookoutPeriod
		worried := s.tickets.Len() > 0 && timeout > 0 && (!up || overdue)
		s.unlock()
		switch {
		case worried:
			if s.findsDataLost(ctx) {
				s.forgotten()
			}
		case up && floor == 0:
			floor = s.zxid.Load()
		case up && time.Since(checkedAt) > timeout/2:
			s.checkAddress(ctx, k, floor)
			checkedAt, floor = time.Now(), s.zxid.Load()
		}
	}
}

// findsDataLost reports whether any host is in charge of older data than we have seen.
func (s *session) findsDataLost(ctx context.Context) bool {
	seen := s.zxid.Load()
	var lost atomic.Bool
	pipeline(len(s.hosts), func(i int) {
		r, err := askReport(ctx, s.hosts[i], s.tls(), reportTimeout)
		if err == nil && r.mode == "leader" && r.zxid < seen {
			// A follower can apply a change a moment before its leader does.
			time.Sleep(lookoutPeriod)
			r, err = askReport(ctx, s.hosts[i], s.tls(), reportTimeout)
		}
		if err == nil && r.isInCharge() && r.zxid < seen {
			lost.Store(true)
		}
	})
	return lost.Load()
}

// checkAddress drops k if a new connection to its address finds a zxid that our
// ensemble cannot have: below floor, which we saw a while ago, or above the latest.
// If it was only a lagging follower, the session goes on with the next socket.
func (s *session) checkAddress(ctx context.Context, k *socket, floor int64) {
	r, err := askReport(ctx, k.address, s.tls(), reportTimeout)
	if err != nil {
		return
	}
	if r.zxid > s.zxid.Load() {
		if _, err := within(ctx, func() (string, error) { return s.conn.Sync("/") }); err != nil {
			return
		}
	}
	if r.isForeign(floor, s.zxid.Load()) {
		k.drop(errMoved)
	}
}

// forgotten ends a session that the server has lost before its time.
func (s *session) forgotten() {
	s.mu.Lock()
	defer s.unlock()
	s.endForgotten()
}

// endForgotten also pauses the Backend for a whole lease: holders of older releases
// have no lookout, and go on until their leases end.
func (s *session) endForgotten() {
	if s.ended == nil {
		s.recoveryEnd = time.Now().Add(s.lease.TTL)
		s.end(errForgot)
	}
}
