package redislock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/storeurl"
)

// Open connects to the Redis that a URL names, and checks that it can hold locks.
// The Backend closes its client when it is closed. Package backends lists the
// forms of URL, and opts apply before the URL's parameters.
func Open(ctx context.Context, url string, opts ...Option) (*Backend, error) {
	target, err := parseURL(url, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	}
	b := start(target.newClient(), target.config, target.sentinels)
	b.ownsClient = true
	checked := make(chan error, 1)
	b.running.Go(func() { checked <- b.topology.forEachMaster(b.life, checkMaster) })
	select {
	case err = <-checked:
	case <-ctx.Done(): // go-redis does not stop I/O for a cancellation
		err = ctx.Err()
	}
	if err != nil {
		if ctx.Err() == nil {
			_ = b.Close()
		} else {
			go b.Close() //nolint:errcheck // a handshake in progress holds it up until that times out
		}
		if errors.Is(err, redis.Nil) && target.sentinels != nil {
			err = fmt.Errorf("the sentinels know no master named %q", target.sentinels.options.MasterName)
		}
		return nil, fmt.Errorf("distlock: cannot use Redis at %s: %w", strings.Join(target.addrs, ","), classify(err))
	}
	return b, nil
}

// checkMaster runs an empty batch, which shows that the user may run the script.
func checkMaster(_ context.Context, m *master) error {
	c, _, err := m.conns.get()
	if err != nil {
		return err
	}
	call := redis.NewCmd(m.life, m.backend.layout.script().args(nil, 0, true)...)
	if err := cmp.Or(c.send(m.life, []redis.Cmder{call}), call.Err()); err != nil {
		m.conns.discard(c)
		return err
	}
	m.conns.put(c)
	return nil
}
