package pglock

import (
	"context"
	"fmt"
	"time"
)

const (
	sweepPeriod = time.Second
	// vacuumAfter is how many rows a Backend may leave dead. Autovacuum comes only once
	// a minute, in which a busy Backend leaves millions.
	vacuumAfter = 10_000
)

// keepUp mends the schema, removes what has expired, and frees the room of what has gone. A
// failure is left to the next time, and its cause reaches callers through their own requests.
func (s *store) keepUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !s.hasLooked() {
		return
	}
	if s.damaged.Swap(false) {
		_ = s.pool.exec(ctx, readCommitted+s.schema(), nil)
	}
	_ = s.pool.exec(ctx, s.statement("sweep", sweepPeriod), nil)
	if s.writes.Load() >= vacuumAfter {
		s.writes.Store(0)
		_ = s.pool.exec(ctx, fmt.Sprintf(`vacuum (skip_locked) "%s".distlock_tickets`, s.namespace), nil)
	}
}
