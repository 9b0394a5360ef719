package redislock

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

//go:embed proof.lua
var proofLua string

// prove tries every command that a contended lock needs, on a scratch key, and
// names those that the server lacks or forbids.
func prove(ctx context.Context, c *conn, scratchKey string, commands []string, about info) error {
	args := []any{1, scratchKey, "TIME", "GET key", "SET key 0", "EXISTS key", "PEXPIRE key 1"}
	for _, command := range commands {
		args = append(args, command)
	}
	bySource := redis.NewStringSliceCmd(ctx, append([]any{"eval", proofLua}, args...)...)
	byHash := redis.NewStringSliceCmd(ctx, append([]any{"evalsha", redis.NewScript(proofLua).Hash()}, args...)...)
	if err := cmp.Or(c.send(ctx, bySource, byHash), bySource.Err()); err != nil {
		return fmt.Errorf("a script on the key %q: %w", scratchKey, classify(err))
	}
	if isDenied(byHash.Err()) {
		return classify(byHash.Err())
	}
	if missing := bySource.Val(); len(missing) > 0 {
		return fmt.Errorf("%w: the server (version %s) lacks or forbids %s; locks need Redis 6.2 or later, and an ACL that allows those",
			driver.ErrRefused, cmp.Or(about["valkey_version"], about["redis_version"], "unknown"), strings.Join(missing, ", "))
	}
	return nil
}
