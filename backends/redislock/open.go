package redislock

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/storeurl"
)

// Open connects to the Redis that a URL names, and checks that it can hold locks
// safely. If the server has only just started, Open waits up to 3 s, until it grants.
// The Backend closes its client when it is closed. Package backends lists the
// forms of URL, and opts apply before the URL's parameters.
func Open(ctx context.Context, url string, opts ...Option) (*Backend, error) {
	target, err := parseURL(url, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	}
	b := start(target.newClient(), target.config)
	b.ownsClient = true
	if err := b.awaitReady(ctx); err != nil {
		if ctx.Err() == nil {
			_ = b.Close()
			err = explain(err, target.secure)
		} else {
			go b.Close() //nolint:errcheck // a handshake in progress holds it up until that times out
		}
		if errors.Is(err, redis.Nil) && b.sentinels != nil {
			err = fmt.Errorf("the sentinels know no master named %q", b.sentinels.options.MasterName)
		}
		return nil, fmt.Errorf("distlock: cannot use Redis at %s: %w", strings.Join(target.addrs, ","), classify(err))
	}
	return b, nil
}

// openPatience is for how long Open tries again after a time-out. A request's is sized
// for a lease, which an overloaded machine can miss while its process starts.
const openPatience = 4 * time.Second

func (b *Backend) awaitReady(ctx context.Context) error {
	for began := time.Now(); ; {
		err := b.checkMasters(ctx, awaitSettled)
		if !isTimeout(err) || time.Since(began) > openPatience || !backoff.Sleep(ctx, backoff.Delay(1)) {
			return err
		}
	}
}

// awaitSettled waits out the short pause of a server that is new. It leaves a longer
// one to the callers, so that an application can start during it.
func awaitSettled(ctx context.Context, m *master) error {
	v, err := m.watcher.first()
	if err != nil {
		return err
	}
	settled := v.witness.GrantsFrom
	if left := settled.sub(v.timeAt(time.Now())); v.guarded && v.isPaused() && left <= settleTime {
		backoff.Sleep(ctx, left)
		// A view dates the server's clock a little late, so only one from after the pause is sure.
		_, _ = m.watcher.await(func(v *view) bool { return v.sample.time >= settled })
	}
	return m.withConn(func(*conn) error { return nil }) // so that the first call need not dial
}

// Ping returns nil only if every master would grant a free lock, as of the last
// second. Locker.Ping calls it.
func (b *Backend) Ping(ctx context.Context) error {
	return b.checkMasters(ctx, func(_ context.Context, m *master) error {
		v, err := m.watcher.first()
		if err != nil {
			return err
		}
		if f := m.watcher.failure.Load(); f != nil {
			return f.err
		}
		if v.shortfall != nil {
			return v.shortfall
		}
		return v.obstacle(time.Now())
	})
}

func (b *Backend) checkMasters(ctx context.Context, check func(context.Context, *master) error) error {
	_, err := inquire(ctx, b, func() (struct{}, error) { return struct{}{}, b.topology.forEachMaster(b.life, check) })
	return err
}
