package shop

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestAPausedHolderCannotWriteOnceItsSuccessorHasRead(t *testing.T) {
	store, err := Open(t.Context(), filepath.Join(t.TempDir(), "a shop?#%.db"), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if _, err := store.Buy(t.Context(), 1); !errors.Is(err, distlock.ErrNotHeld) {
		t.Errorf("a sale without the lock gave %v", err)
	}
	// Each holder has a store of its own, so the first never learns that it is overtaken.
	holder := func() context.Context {
		time.Sleep(time.Millisecond) // memlock's tokens follow the clock
		lock, err := distlock.New(memlock.New()).Acquire(t.Context(), Stock.Key(1))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = lock.Release() })
		return lock.Context()
	}
	paused, successor := holder(), holder()
	if _, err := store.read(successor, 1); err != nil {
		t.Fatal(err)
	}
	if err := store.write(paused, 1, 0, 1); !errors.Is(err, distlock.ErrLost) {
		t.Errorf("the paused holder got %v", err)
	}
	if left, err := store.Buy(successor, 1); left != InitialStock-1 || err != nil {
		t.Errorf("%d are left (%v)", left, err)
	}
}
