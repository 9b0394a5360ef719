package redislock

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// layout is a way of storing locks in Redis: distlock's own, or Redisson's.
// Connections, batches and acknowledgement are the same for both.
type layout interface {
	start()
	script() *script
	key(lock string) string
	// check refuses a ticket that the layout cannot honour.
	check(t *driver.Ticket) error
	// grant returns the tokens of a grant made at the given server time.
	grant(serverTime int64) driver.Grant

	// waitsChanged is told, under the Backend's mutex, of the first ticket to
	// wait for a lock, and with nil when the last has stopped.
	waitsChanged(newcomer *ticket)
	// isDeaf reports whether wake-ups cannot arrive at present.
	isDeaf() bool
	// masterChanged says that another server has taken a master's place.
	masterChanged()

	status(ctx context.Context, lock string) (driver.Status, error)
	list(ctx context.Context, prefix string) ([]string, error)
	breakHolders(ctx context.Context, lock string) error
}

//go:embed batch.lua
var batchLua string

// script is a layout's Lua, followed by the loop that runs a batch.
type script struct{ source, hash string }

func newScript(layoutLua string) *script {
	source := layoutLua + batchLua
	return &script{source, redis.NewScript(source).Hash()}
}

// Status implements driver.Backend.
func (b *Backend) Status(ctx context.Context, lock string) (driver.Status, error) {
	if b.life.Err() != nil {
		return driver.Status{}, driver.ErrClosed
	}
	return b.layout.status(ctx, lock)
}

// List implements driver.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]string, error) {
	if b.life.Err() != nil {
		return nil, driver.ErrClosed
	}
	return b.layout.list(ctx, prefix)
}

// Break implements driver.Backend.
func (b *Backend) Break(ctx context.Context, lock string) error {
	return b.layout.breakHolders(ctx, lock)
}
