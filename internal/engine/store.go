package engine

import (
	"context"
	"math"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// Store is a store whose calls block. table_test.go has a whole one.
type Store interface {
	// Connect begins a link to the server. When that fails or ends, it is called again
	// after a pause, and once nothing uses the Conn before.
	Connect(link *Link) (Conn, error)

	// Explain is given each error of the store's on its way to a caller. It adds the
	// cure, and marks with driver.ErrRefused what trying again cannot mend.
	Explain(err error) error
}

// Conn is a Store for the life of one Link. Each context that it is given ends with
// that, and nothing else is called until a Look has succeeded.
type Conn interface {
	Inspector

	// Look finds out whether the server still has what was written to it. It is called
	// about once a second, and sets its own time limit. After a failure, batches go on
	// by the last View until that is too old, or the link ends.
	Look(ctx context.Context) (View, error)

	// Apply runs ops, each atomically and in order, and sets their results. No two are of
	// one ticket, unless both release it. A Result needs no Lease or RoundTrip.
	//
	// An error is the answer to those that have no Outcome. Unless it is an UnsentError, any
	// of them may have run, or may until the deadline of ctx, which is never a caller's.
	Apply(ctx context.Context, ops []*Op, results []Result) error
}

// View is the outcome of a Look. Its two times make a server that forgets safe: if it has
// lost locks, a store puts GrantsFrom after every Until that their holders can have seen.
type View struct {
	Until      time.Time // no lease outlasts it
	GrantsFrom time.Time // no claim is sent before it

	// Changed says that tickets may have gone since the last View. All are then asked
	// about, so that their holders are told now.
	Changed bool
}

// UnsentError marks an error of Apply's that came before anything left this process.
type UnsentError struct{ Err error }

func (u UnsentError) Error() string { return u.Err.Error() }
func (u UnsentError) Unwrap() error { return u.Err }

// Notifier is a Conn whose server knows whose turn has come. If a Conn is neither this
// nor a Watcher, its waiters poll.
type Notifier interface {
	// Listen calls ready once it will miss no wake-up, and passes each to Link.Wake. It
	// returns when ctx ends or its connection fails, and is then called again after a pause.
	Listen(ctx context.Context, ready func()) error
}

// Watcher is a Conn whose server can tell only that tickets have left a queue. Its
// tickets need no heartbeats, and it gives a waiting one's Result an Obstacle.
type Watcher interface {
	// Watch has Link.Departed called for each ticket that leaves a lock's queue, and with
	// Everyone once it will miss none. If it fails, it ends the link.
	Watch(id WatchID, lock string)
	Unwatch(id WatchID)
}

// Admitted is the queue rule: it returns how many of the first tickets hold the lock.
func Admitted[T any](queue []T, limitOf func(T) int32) int {
	limit := int32(driver.Unlimited)
	for i, t := range queue {
		limit = min(limit, limitOf(t))
		if i >= int(limit) {
			return i
		}
	}
	return len(queue)
}

// GrantAt makes the server's clock, in microseconds, the token, which no loss of data can
// set back. Local tokens rise a little slower than that clock, so the next grant's is
// higher even if the two machines' clocks run at slightly different rates.
func GrantAt(serverTime int64) driver.Grant {
	return driver.Grant{Token: serverTime, SpareTokens: math.MaxInt32 - 1, TokenPace: 1100 * time.Nanosecond}
}
