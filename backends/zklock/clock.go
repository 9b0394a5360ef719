package zklock

import (
	"time"

	"github.com/go-zookeeper/zk"
)

// serverClock tells the time by the leader's clock, which stamps every node.
type serverClock struct {
	stamp  time.Time // of a change that we made
	seenAt time.Time // by our monotonic clock, and after that change
}

func (c *serverClock) set(stampMS int64) { *c = serverClock{time.UnixMilli(stampMS), time.Now()} }

// now is never ahead of the server. Before the session's first write, and so before
// any grant, it can only give our own time.
func (c *serverClock) now() time.Time {
	if c.seenAt.IsZero() {
		return time.Now()
	}
	return c.stamp.Add(time.Since(c.seenAt))
}

// readClock has the server stamp a node that lives only within one Multi.
func (s *session) readClock() (time.Time, error) {
	node := s.probePath()
	results, err := s.conn.Multi(
		&zk.CreateRequest{Path: node, Acl: s.acl, Flags: zk.FlagEphemeral},
		&zk.SetDataRequest{Path: node, Version: -1},
		&zk.DeleteRequest{Path: node, Version: -1})
	if err != nil {
		return time.Time{}, err
	}
	s.mu.Lock()
	defer s.unlock()
	s.clock.set(results[1].Stat.Mtime)
	return s.clock.now(), nil
}
