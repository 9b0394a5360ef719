package redislock

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/engine"
)

// sweep removes the locks that have ended without a release, while they are stored
// with no expiry: those of dead processes, and those that HoldAtLeast kept. It does
// the same for Once's records. The Backends of a master share one SCAN, and one of
// them takes a step each second.
func (m *master) sweep() {
	// The first step comes at once, since a command may not live for a second.
	_, _ = m.watcher.first()
	for ok := true; ok; ok = backoff.Sleep(m.life, lookPeriod) {
		policyChanged := m.watcher.expiryReturned.Swap(false)
		v := m.watcher.view.Load()
		if v == nil || !v.noExpiry && !policyChanged {
			continue
		}
		work := m.sweepSome
		if !v.noExpiry {
			work = m.sweepAll
			backoff.Sleep(m.life, settleTime) // until the other Backends have seen the change too
		}
		if err := classify(m.withConn(func(c *conn) error { return work(m.life, c, v.witnessKey) })); isRefusal(err) {
			m.backend.warnOnce("Redis does not allow SCAN, so the lock of a dead process stays in memory until it is next used", "cause", err)
			backoff.Sleep(m.life, deniedPause)
		}
	}
}

func (m *master) sweepSome(ctx context.Context, c *conn, witnessKey string) error {
	mine, err := takeTurn(ctx, c, witnessKey+":sweeper", lookPeriod*9/10)
	if !mine {
		return err
	}
	cursorKey := witnessKey + ":cursor"
	cursor, _ := c.Get(ctx, cursorKey).Uint64() // without one, start again
	// Going on while steps find much keeps the waste to a small share of the keys.
	cursor, err = m.sweepFrom(ctx, c, cursor, scanStep/100)
	return errors.Join(err, c.Set(ctx, cursorKey, cursor, 0).Err())
}

// sweepAll gives every lock an expiry again, once the server's policy has changed.
func (m *master) sweepAll(ctx context.Context, c *conn, witnessKey string) error {
	mine, err := takeTurn(ctx, c, witnessKey+":last-sweeper", settleTime)
	if mine {
		_, err = m.sweepFrom(ctx, c, 0, 0)
	}
	return err
}

// takeTurn reports whether no other Backend has taken this turn within the given time.
func takeTurn(ctx context.Context, c *conn, key string, length time.Duration) (bool, error) {
	err := c.SetArgs(ctx, key, "", redis.SetArgs{Mode: "NX", TTL: length}).Err()
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	return err == nil, err
}

// sweepFrom scans until the end, or a step that removes fewer than least locks. It
// returns the next cursor.
func (m *master) sweepFrom(ctx context.Context, c *conn, cursor uint64, least int64) (uint64, error) {
	for {
		keys, next, err := c.Scan(ctx, cursor, m.backend.namespace+":{*", scanStep).Result()
		if removed := m.sweepKeys(keys); err != nil || next == 0 || removed < least {
			return next, err
		}
		cursor = next
	}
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
		o := op{key: key, verb: verbSweep, asker: count}
		if strings.HasSuffix(key, recordSuffix) {
			o.verb = verbSweepRecord
		}
		m.submit(o)
	}
	answers.Wait()
	return removed.Load()
}

// keepSharedLocksLasting renews, each second, the locks that have no expiry and may have
// several holders. The script of the first release takes no expiry for one that is too
// near, and sets one of 1.5 s or more for the sake of one holder, which would end the others.
func (b *Backend) keepSharedLocksLasting() {
	for backoff.Sleep(b.life, lookPeriod) {
		if b.topology.storesWithoutExpiry() {
			b.engine.RenewShared()
		}
	}
}
