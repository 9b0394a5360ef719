package zklock

// How long can a session be trusted? The leader expires it a timeout after it
// last heard of it, and that is not when the client was last answered:
//
//   - A follower that is cut from its leader goes on answering pings and reads.
//     Only a write shows that the leader was there, and still had its quorum.
//   - Even a write does not extend the session. A follower reports its active
//     sessions every half tick, which is at most a quarter of the timeout.
//
// So a write that succeeds vouches for the requests that the same socket had
// answered a quarter of the timeout before it was sent: their report went ahead
// of it. It also vouches for the socket's greeting, which the leader itself gave.

import (
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
)

const heartbeatsPerTimeout = 8

// contacts is the requests on one socket that no write has vouched for yet.
type contacts []contact

type contact struct {
	sent     time.Time
	reported time.Time // by when the follower has told the leader
}

// vouch takes in a successful write. It returns the latest time from which the
// leader is now known to count the timeout, or else start.
func (c *contacts) vouch(writeSent, start time.Time) time.Time {
	for len(*c) > 0 && !(*c)[0].reported.After(writeSent) {
		start, *c = (*c)[0].sent, (*c)[1:]
	}
	return start
}

func (c *contacts) add(sent, answered time.Time, timeout time.Duration) {
	if len(*c) > heartbeatsPerTimeout { // an idle session writes nothing
		*c = (*c)[1:]
	}
	*c = append(*c, contact{sent, answered.Add(timeout / 4)})
}

// wrote extends the lease after a write that was sent while k was the socket.
func (s *session) wrote(k *socket, sent time.Time) {
	if k != nil && k == s.socket {
		s.lease.Start = s.contacts.vouch(sent, s.lease.Start)
		s.lease.TTL = k.timeout
	}
}

func (s *session) heartbeatLoop() {
	authenticated := s.credentials == nil
	for {
		select {
		case <-s.done:
			return
		case <-s.greeted:
		case <-time.After(s.timeout() / heartbeatsPerTimeout):
		}
		s.mu.Lock()
		// An idle session only reads, so as not to fill the server's log.
		k, write := s.socket, !s.up || s.tickets.Len() > 0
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
		if authenticated {
			s.heartbeat(k, write)
		}
		overdue.Stop()
	}
}

func (s *session) heartbeat(k *socket, write bool) {
	var err error
	sent := time.Now()
	if write {
		_, err = s.conn.Multi(&zk.CheckVersionRequest{Path: "/", Version: -1})
	} else {
		_, _, err = s.conn.Exists("/")
	}
	if err != nil && !errors.Is(err, zk.ErrNoAuth) { // a refusal is committed like any write
		k.drop(err)
		return
	}
	s.mu.Lock()
	defer s.unlock()
	if k != s.socket || s.ended != nil {
		return
	}
	s.heard = time.Now()
	s.contacts.add(sent, s.heard, k.timeout)
	if write {
		s.wrote(k, sent)
		s.resume()
	}
}
