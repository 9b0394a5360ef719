package pglock

// The Backend's side of witness.sql. Two rules make a server that forgets safe:
//
//   - No lease outlasts the promise of the last look, which the server has logged.
//   - A look tells the server how much of that is left, and a server that has lost
//     the last one grants nothing for so long.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/distlock/distlock/internal/engine"
)

// settleTime has room for another Backend to reconnect and look.
const settleTime = 2500 * time.Millisecond

// sighting is the outcome of a look. Its numbers are the server's times.
type sighting struct {
	At         int64
	Epoch      int64
	GrantsFrom int64 `json:"grants_from"`

	received time.Time
	view     engine.View
}

// serverTime returns the least that the server's clock will show at t.
func (s *sighting) serverTime(t time.Time) int64 { return s.At + t.Sub(s.received).Microseconds() }

// Look implements engine.Conn. It makes the schema if that is missing.
func (s *store) Look(ctx context.Context) (engine.View, error) {
	err := s.pool.use(ctx, func(c *conn) error { // connecting has time-outs of its own
		if s.inspectOnly { // only so that a connection which has died is replaced
			ping, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return c.Ping(ping)
		}
		if err := s.lookOn(ctx, c); !isSchemaMissing(err) {
			return err
		}
		install, cancel := context.WithTimeout(ctx, 3*patience) // other instances may be making it too, in turn
		defer cancel()
		if err := c.exec(install, readCommitted+s.schema(), nil); err != nil {
			return fmt.Errorf("cannot make the schema: %w", err)
		}
		return s.lookOn(ctx, c)
	})
	return s.seen.Load().view, err
}

func (s *store) lookOn(ctx context.Context, c *conn) error {
	last, timeout := s.seen.Load(), s.requestTimeout()
	if !s.hasLooked() { // no lease depends on it yet, and its failure would be Open's
		timeout = patience
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	next := &sighting{view: engine.View{Until: time.Now().Add(s.promise())}}
	owed := max(time.Until(last.view.Until), 0)
	err := c.exec(ctx, durably+s.statement("look", schemaVersion, s.owner, s.promise(), settleTime, last.Epoch, last.At, owed, c.pooled), next)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server did not commit a write in time, as when its synchronous standby is gone: %w", err)
	}
	if err != nil {
		return err
	}
	next.received, next.view.GrantsFrom = time.Now(), last.view.GrantsFrom
	pause := time.Duration(next.GrantsFrom-next.At) * time.Microsecond
	if next.GrantsFrom != last.GrantsFrom && !s.graceOff {
		next.view.GrantsFrom = next.received.Add(pause)
	}
	next.view.Changed = s.hasLooked() && (next.Epoch != last.Epoch || next.GrantsFrom != last.GrantsFrom)
	if next.view.Changed {
		s.link.Go(func() { // so that a slow log does not keep holders from being told
			s.logger.Warn("distlock: PostgreSQL has restarted or lost its locks", "pause", max(time.Until(next.view.GrantsFrom), 0))
		})
	}
	s.seen.Store(next)
	return nil
}

func (s *store) hasLooked() bool { return s.seen.Load().Epoch != 0 }
