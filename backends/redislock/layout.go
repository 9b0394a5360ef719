package redislock

import (
	"context"

	"github.com/distlock/distlock/backends/driver"
)

// layout is a way of storing locks in Redis: distlock's own, or Redisson's.
// Connections, batches and acknowledgement are the same for both.
type layout interface {
	start()
	script() *script
	key(lock string) string
	// commands are samples of those that its script needs, for prove.
	commands(noExpiry bool) []string
	// canSpare reports whether it can store a lock with no expiry.
	canSpare() bool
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

// Traits implements driver.Describer.
func (b *Backend) Traits() driver.Traits {
	return driver.Traits{Lease: b.ttl, NoTokens: b.redisson, NoModes: b.redisson, NoInspection: b.redisson}
}

// Status implements driver.Backend.
func (b *Backend) Status(ctx context.Context, lock string) (driver.Status, error) {
	return inquire(ctx, b, func() (driver.Status, error) { return b.layout.status(ctx, lock) })
}

// List implements driver.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]string, error) {
	return inquire(ctx, b, func() ([]string, error) { return b.layout.list(ctx, prefix) })
}

// inquire returns ask's answer, or returns when ctx ends, which go-redis would not do
// in the middle of I/O.
func inquire[T any](ctx context.Context, b *Backend, ask func() (T, error)) (none T, _ error) {
	if b.life.Err() != nil {
		return none, driver.ErrClosed
	}
	var answer T
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = ask()
		answered <- err
	}()
	select {
	case err := <-answered:
		return answer, classify(err)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Break implements driver.Backend.
func (b *Backend) Break(ctx context.Context, lock string) error {
	return classify(b.layout.breakHolders(ctx, lock))
}
