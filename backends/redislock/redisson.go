package redislock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

//go:embed redisson.lua
var redissonLua string

var redissonScript = sync.OnceValue(func() *script { return newScript(redissonLua) })

// redissonLayout is the layout of Redisson's RLock, which redisson.lua describes.
type redissonLayout struct {
	*lockChannels
	lua *script
}

func newRedissonLayout(b *Backend) *redissonLayout {
	return &redissonLayout{newLockChannels(b), redissonScript()}
}

func (l *redissonLayout) name() string           { return "Redisson's layout" }
func (l *redissonLayout) script() *script        { return l.lua }
func (l *redissonLayout) key(lock string) string { return lock }

// canSpare is false, since the key's expiry is all that there is of its lease.
func (l *redissonLayout) canSpare() bool { return false }

func (l *redissonLayout) expands() bool { return false }

func (l *redissonLayout) commands(bool) []string { return []string{"HEXISTS key f", "HSET key f 1"} }

func (l *redissonLayout) grant(int64) driver.Grant {
	return driver.Grant{SpareTokens: math.MaxInt32 - 1}
}

func (l *redissonLayout) unsupported(why string) error {
	return fmt.Errorf("%s %s: %w", l.name(), why, errors.ErrUnsupported)
}

func (l *redissonLayout) queue(ctx context.Context, lock string) ([]engine.Entry, error) {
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
	var entries []engine.Entry
	for field := range fields {
		t, _ := parseTicket(field) // a Java holder says nothing of its process
		entries = append(entries, engine.Entry{Granted: true, Holder: driver.Holder{Process: t.owner.process, Mode: mode}})
	}
	return entries, err
}

func (l *redissonLayout) list(context.Context, string) ([]string, error) {
	return nil, l.unsupported("does not set locks apart from other keys, so they cannot be listed")
}

func (l *redissonLayout) breakHolders(context.Context, string) error {
	return l.unsupported("cannot tell a holder before the next one enters, so its locks cannot be broken")
}
