package zksession

import "time"

// serverClock tells the time by the leader's clock, which stamps every node.
type serverClock struct {
	stamp  time.Time // of a change that we made
	seenAt time.Time // by our monotonic clock, and after that change
}

// SetClock takes the ctime or mtime of a change that the session has just made.
func (s *Session) SetClock(stampMS int64) { s.clock = serverClock{time.UnixMilli(stampMS), time.Now()} }

// Now returns a time that the server's clock has reached. Before SetClock it can only
// give our own.
func (s *Session) Now() time.Time {
	if s.clock.seenAt.IsZero() {
		return time.Now()
	}
	return s.clock.stamp.Add(time.Since(s.clock.seenAt))
}
