package redislock

import (
	"context"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// layout is a way of storing locks in Redis: distlock's own, or Redisson's.
// Connections, batches and acknowledgement are the same for both.
type layout interface {
	// name is for errors.
	name() string
	start()
	script() *script
	key(lock string) string
	// commands are samples of those that its script needs, for prove.
	commands(noExpiry bool) []string
	// canSpare reports whether it can store a lock with no expiry.
	canSpare() bool
	// expands reports whether its script turns a lone holder into a queue.
	expands() bool
	// grant returns the tokens of a grant made at the given server time.
	grant(serverTime int64) driver.Grant

	// onAwaited is engine.Config's.
	onAwaited(lock string, awaited bool)
	// isDeaf reports whether wake-ups cannot arrive at present.
	isDeaf() bool
	// masterChanged says that another server has taken a master's place.
	masterChanged()

	queue(ctx context.Context, lock string) ([]engine.Entry, error)
	list(ctx context.Context, prefix string) ([]string, error)
	breakHolders(ctx context.Context, lock string) error
}
