package zklock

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
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
)

const heartbeatsPerTimeout = 8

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
	*c = append(*c, contact{sent: sent, asked: answered.Add(timeout / 4)})
}

// wrote extends the lease after a write that was sent while k was the socket.
func (s *session) wrote(k *socket, sent time.Time) {
	if k != nil && k == s.socket {
		s.lease.Start = s.contacts.vouch(sent, s.lease.Start)
		s.lease.TTL = k.timeout
	}
}

func (s *session) heartbeatLoop() {
	authenticated, ageKnown := s.credentials == nil, false
	for {
		select {
		case <-s.done:
			return
		case <-s.greeted:
		case <-time.After(s.timeout() / heartbeatsPerTimeout):
		}
		s.mu.Lock()
		k := s.socket
		s.unlock()
		if k == nil {
			continue
		}
		// Another server may be able to answer while the lease still runs.
		overdue := time.AfterFunc(k.timeout/4, func() { k.drop(errSilent) })
		if !authenticated {
			// The Conn repeats this on later sockets, but not on one that it already has.
			authenticated = s.conn.AddAuth("digest", s.credentials) == nil && k.ctx.Err() == nil
		}
		if authenticated && !ageKnown {
			overdue.Reset(k.timeout / 2) // it takes several round trips
			ageKnown = s.learnAge()
			overdue.Reset(k.timeout / 4)
		}
		if ageKnown {
			if err := s.heartbeat(k); err != nil {
				k.drop(err)
			}
		}
		overdue.Stop()
	}
}

func (s *session) learnAge() bool {
	a, err := s.readAge()
	s.mu.Lock()
	defer s.unlock()
	s.age = a
	return err == nil
}

func (s *session) heartbeat(k *socket) error {
	sent := time.Now()
	if _, err := s.conn.Sync("/"); err != nil {
		return err
	}
	s.mu.Lock()
	if k == s.socket {
		s.contacts.add(sent, time.Now(), k.timeout)
	}
	// An idle session does not write, so as not to fill the server's log.
	idle := s.up && s.tickets.Len() == 0
	s.unlock()

	if sent = time.Now(); !idle {
		_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: "/", Version: -1})
		if err != nil && !errors.Is(err, zk.ErrNoAuth) { // a refusal is committed like any write
			return err
		}
	}
	s.mu.Lock()
	defer s.unlock()
	if k != s.socket || s.ended != nil {
		return nil
	}
	if s.heard = time.Now(); !idle {
		s.wrote(k, sent)
		s.resume()
	}
	return nil
}
