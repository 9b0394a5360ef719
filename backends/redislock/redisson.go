package redislock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

//go:embed redisson.lua
var redissonLua string

// redissonLayout is the layout of Redisson's RLock, which redisson.lua describes.
type redissonLayout struct {
	*lockChannels
	lua *script
}

func newRedissonLayout(b *Backend) *redissonLayout {
	return &redissonLayout{newLockChannels(b), newScript(redissonLua)}
}

func (l *redissonLayout) script() *script        { return l.lua }
func (l *redissonLayout) key(lock string) string { return lock }

// canSpare is false, since the key's expiry is all that there is of its lease.
func (l *redissonLayout) canSpare() bool { return false }

func (l *redissonLayout) commands(bool) []string { return []string{"HEXISTS key f", "HSET key f 1"} }

func (l *redissonLayout) grant(int64) driver.Grant {
	return driver.Grant{SpareTokens: math.MaxInt32 - 1}
}

func unsupported(what string) error {
	return fmt.Errorf("Redisson's layout %s: %w", what, errors.ErrUnsupported) //nolint:staticcheck // a proper name
}

func (l *redissonLayout) check(t *driver.Ticket) error {
	switch {
	case t.Fair:
		return unsupported("keeps no order of arrival, so it cannot honour Fair")
	case t.Limit != 1:
		return unsupported("has one holder, so it cannot honour Shared or MaxHolders")
	}
	return nil
}

func (l *redissonLayout) status(ctx context.Context, lock string) (driver.Status, error) {
	var fields map[string]string
	err := l.backend.read(ctx, lock, func(server redis.Cmdable) (err error) {
		fields, err = server.HGetAll(ctx, lock).Result()
		return err
	})
	mode := driver.Mode(1)
	if fields["mode"] == "read" {
		mode = driver.Unlimited
	}
	delete(fields, "mode")
	var status driver.Status
	for field := range fields {
		t, _ := parseTicket(field) // a Java holder says nothing of its process
		status.Holders = append(status.Holders, driver.Holder{Process: t.process, Mode: mode})
	}
	return status, err
}

func (l *redissonLayout) list(context.Context, string) ([]string, error) {
	return nil, unsupported("does not set locks apart from other keys, so they cannot be listed")
}

func (l *redissonLayout) breakHolders(context.Context, string) error {
	return unsupported("cannot tell a holder before the next one enters, so its locks cannot be broken")
}
