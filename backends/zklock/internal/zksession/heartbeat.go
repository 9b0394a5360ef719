package zksession

// How long can a session be trusted? The leader expires it a timeout after it
// last heard of it, and that is not when the client was last answered:
//
//   - A follower that is cut from its leader goes on answering pings and reads.
//     Only a write shows that the leader was there, and still had its quorum.
//   - Even a write does not extend the session. A follower reports its active
//     sessions when the leader asks: every half tick, which is at most a quarter
//     of the timeout. The question can be held up while writes still get through.
//
// So each heartbeat is a sync, whose answer comes from the leader behind all that
// it asked before. A heartbeat has been reported once one that was sent a quarter
// of the timeout later is answered, and a write sent after that vouches for it:
// the report went ahead of the write. A write also vouches for the socket's
// greeting, which the leader itself gave.

import (
	"context"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
)

const (
	heartbeatsPerTimeout = 8
	// reportsPerTimeout is the least number of times that the leader asks a follower
	// for its sessions.
	reportsPerTimeout = 4
	// serversPerTimeout is how many silent servers fit into a timeout. It leaves time
	// to find one that answers while the lease still runs.
	serversPerTimeout = 4
)

// contacts is the greeting and heartbeats on one socket that no write has vouched for yet.
type contacts []contact

type contact struct {
	sent     time.Time
	asked    time.Time // by when the leader has asked for a report that has it
	reported time.Time // by when the follower has sent that report; zero until known
}

// vouch takes in a successful write. It returns the latest time from which the
// leader is now known to count the timeout, or else start.
func (c *contacts) vouch(writeSent, start time.Time) time.Time {
	for len(*c) > 0 && !(*c)[0].reported.IsZero() && !(*c)[0].reported.After(writeSent) {
		start, *c = (*c)[0].sent, (*c)[1:]
	}
	return start
}

// add takes in an answered sync.
func (c *contacts) add(sent, answered time.Time, timeout time.Duration) {
	if len(*c) > heartbeatsPerTimeout { // an idle session writes nothing
		*c = (*c)[1:]
	}
	for i, earlier := range *c {
		if earlier.reported.IsZero() && !earlier.asked.After(sent) {
			(*c)[i].reported = answered
		}
	}
	*c = append(*c, contact{sent: sent, asked: answered.Add(timeout / reportsPerTimeout)})
}

// Lease returns for how long the server is sure to keep the session.
func (s *Session) Lease() driver.Lease { return s.lease }

// Departure is when, and on which socket, a write was about to be sent.
type Departure struct {
	socket *socket
	at     time.Time
}

// Depart is called before a write is sent, and its result given to Wrote.
func (s *Session) Depart() Departure { return Departure{s.socket, time.Now()} }

// Wrote extends the lease after a write that the server has made.
func (s *Session) Wrote(d Departure) {
	if d.socket != nil && d.socket == s.socket {
		s.lease = driver.Lease{Start: s.contacts.vouch(d.at, s.lease.Start), TTL: d.socket.timeout}
	}
}

// heartbeatLoop also makes the session's first requests, which must precede the owner's.
func (s *Session) heartbeatLoop(ctx context.Context) {
	introductions := []func(*socket) error{s.authenticate, s.learnAge}
	for {
		k := s.awaitHeartbeat(ctx)
		if k == nil {
			return
		}
		for len(introductions) > 0 && k.survives(introductions[0]) {
			introductions = introductions[1:]
		}
		if len(introductions) == 0 {
			k.survives(s.heartbeat)
		}
	}
}

// awaitHeartbeat returns the socket when a heartbeat is due on it, or nil when ctx ends.
func (s *Session) awaitHeartbeat(ctx context.Context) *socket {
	for {
		s.mu.Lock()
		period := s.Timeout() / heartbeatsPerTimeout
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil
		case <-s.greeted:
		case <-time.After(period):
		}
		s.mu.Lock()
		k := s.socket
		s.mu.Unlock()
		if k != nil {
			return k
		}
	}
}

// survives makes requests on k, and drops k if they fail or are slow.
func (k *socket) survives(requests func(*socket) error) bool {
	overdue := time.AfterFunc(k.timeout/serversPerTimeout, func() { k.drop(ErrSilent) })
	defer overdue.Stop()
	if err := requests(k); err != nil {
		k.drop(err)
	}
	return k.ctx.Err() == nil
}

// authenticate has to succeed on a socket that lives on. The Conn repeats it on
// later sockets, but not on one that it opened while this call was returning.
func (s *Session) authenticate(*socket) error {
	if s.config.Credentials == nil {
		return nil
	}
	return s.Conn.AddAuth("digest", s.config.Credentials)
}

func (s *Session) heartbeat(k *socket) error {
	sent := time.Now()
	if _, err := s.Conn.Sync("/"); err != nil {
		return err
	}
	s.mu.Lock()
	if k == s.socket {
		s.contacts.add(sent, time.Now(), k.timeout)
	}
	// An idle session does not write, so as not to fill the server's log.
	writes := s.state != Up || s.owner.InUse()
	departure := s.Depart()
	s.mu.Unlock()

	if writes {
		_, err := s.Conn.Multi(&zk.CheckVersionRequest{Path: "/", Version: AnyVersion})
		if Ignore(err, zk.ErrNoAuth) != nil { // a refusal is committed like any write
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if k != s.socket {
		return nil
	}
	s.markHeard()
	if writes {
		s.Wrote(departure)
		s.failures = 0
		s.markStarted()
		s.become(Up, nil)
	}
	return nil
}
