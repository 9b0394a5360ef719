package memlock_test

import (
	"context"
	"fmt"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

// A test can force a loss and an outage, with no server.
func Example() {
	store := memlock.New()
	locks, key := distlock.New(store), distlock.Name("job")

	fmt.Println(locks.Do(context.Background(), key, func(context.Context) error {
		store.LoseAll()
		return nil
	}))

	store.SetDown(true)
	_, err := locks.Acquire(context.Background(), key, distlock.Wait(0))
	fmt.Println(err)
	// Output:
	// distlock: lock was lost: "job": the store no longer has it
	// distlock: backend is unavailable: "job": the in-memory backend is set to be down
}
