package zklock

// A server that has lost its data would grant locks that others still hold. Those
// holders find out within moments of its start (see lookout.go), so a new session
// grants nothing until it knows that the server has been up for settlingTime.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	settlingTime = 2 * time.Second
	// configNode is stamped by a member of an ensemble each time that it joins a quorum.
	configNode = "/zookeeper/config"
)

var (
	errYoung    = errors.New("ZooKeeper has only just started, and may have lost locks whose holders have yet to find out")
	errRecovery = errors.New("ZooKeeper lost its data or was replaced, and grants wait for the old leases to end")
)

// age is what a session knows of how long its server has been up.
type age struct {
	checkedAt time.Time // when the session asked, by our clock
	upSince   time.Time // by the server's clock, or zero if nothing shows it
	settled   bool      // so the others no longer matter
}

// pause returns how much longer grants must wait, if it is positive.
func (a age) pause(now, serverNow time.Time) time.Duration {
	known := now.Sub(a.checkedAt)
	if !a.upSince.IsZero() {
		known = max(known, serverNow.Sub(a.upSince))
	}
	return settlingTime - known
}

// readAge reads a time at which the server already had its present data.
func (s *session) readAge() (age, error) {
	a := age{checkedAt: time.Now()}
	_, config, err := s.conn.Exists(configNode)
	if ignore(err, zk.ErrNoAuth) != nil {
		return age{}, err
	}
	if config.Mtime > 0 {
		a.upSince = time.UnixMilli(config.Mtime)
		return a, nil
	}
	// A server that stands alone does not say when it started. Any old node shows
	// at least that it has not just been wiped.
	top, _, err := s.conn.Children("/")
	if ignore(err, zk.ErrNoAuth) != nil {
		return age{}, err
	}
	paths := []string{s.rootPath()}
	for _, name := range top[:min(len(top), maxPipelined-1)] {
		paths = append(paths, "/"+name)
	}
	created, errs := make([]int64, len(paths)), make([]error, len(paths))
	pipeline(len(paths), func(i int) {
		exists, stat, err := s.conn.Exists(paths[i])
		if err == nil && exists {
			created[i] = stat.Ctime
		}
		errs[i] = ignore(err, zk.ErrNoAuth)
	})
	// The server's own nodes have no time.
	if created = slices.DeleteFunc(created, func(ms int64) bool { return ms == 0 }); len(created) > 0 {
		a.upSince = time.UnixMilli(slices.Min(created))
	}
	return a, cmp.Or(errs...)
}

// checkSettled says why the session may not grant yet, or returns nil. The clock
// must have been set.
func (s *session) checkSettled() error {
	switch now := time.Now; {
	case s.age.settled:
		return nil
	case now().Before(s.recoveryEnd):
		return errRecovery
	case s.age.pause(now(), s.clock.now()) > 0:
		return errYoung
	}
	s.age.settled = true
	return nil
}

// awaitSettled spares the first caller a refusal. It has only our own clock to go
// by, and safety does not rest on it.
func (s *session) awaitSettled(ctx context.Context) error {
	const margin = 50 * time.Millisecond // for the lag of the server's clock as we know it
	s.mu.Lock()
	pause := s.age.pause(time.Now(), time.Now().Add(-margin))
	s.unlock()
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), errYoung)
	}
}
