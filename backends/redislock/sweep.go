package redislock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/engine"
)

// sweep removes the locks that have ended without a release, while they are stored
// with no expiry: those of dead processes, and those that HoldAtLeast kept. The
// Backends of a master share one SCAN, and one of them takes a step each second.
func (m *master) sweep() {
	for sleep(m.life, lookPeriod) {
		v := m.watcher.view.Load()
		if v == nil || !v.noExpiry {
			continue
		}
		if err := classify(m.withConn(func(c *conn) error { return m.takeSweepTurn(m.life, c, v.witnessKey) })); isRefusal(err) {
			m.backend.warnOnce("Redis does not allow SCAN, so the lock of a dead process stays in memory until it is next used", "cause", err)
			sleep(m.life, deniedPause)
		}
	}
}

func (m *master) takeSweepTurn(ctx context.Context, c *conn, witnessKey string) error {
	turnKey, cursorKey := witnessKey+":sweeper", witnessKey+":cursor"
	err := c.SetArgs(ctx, turnKey, m.backend.owner.name, redis.SetArgs{Mode: "NX", TTL: lookPeriod * 9 / 10}).Err()
	if errors.Is(err, redis.Nil) {
		return nil
	} else if err != nil {
		return err
	}
	cursor, _ := c.Get(ctx, cursorKey).Uint64() // without one, start again
	// Going on while steps find much keeps the waste to a small share of the keys.
	for worthwhile := true; worthwhile && err == nil; {
		var keys []string
		keys, cursor, err = c.Scan(ctx, cursor, m.backend.namespace+":{*}", scanStep).Result()
		worthwhile = m.sweepKeys(keys) > scanStep/100 && cursor != 0
	}
	return errors.Join(err, c.Set(ctx, cursorKey, cursor, 0).Err())
}

// sweepKeys returns how many of keys it removed.
func (m *master) sweepKeys(keys []string) int64 {
	var removed atomic.Int64
	var answers sync.WaitGroup
	answers.Add(len(keys))
	count := askerFunc(func(r engine.Result) {
		if r.Outcome == engine.Done {
			removed.Add(1)
		}
		answers.Done()
	})
	for _, key := range keys {
		m.submit(op{key: key, verb: verbSweep, asker: count})
	}
	answers.Wait()
	return removed.Load()
}
