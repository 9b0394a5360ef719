package shop

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/distlock/distlock"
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
	holder := store.withToken
	_, staleWrite := holder(1).change(t.Context(), 1, func(stock int64) (int64, error) {
		_, _ = holder(2).change(t.Context(), 1, func(int64) (int64, error) { return 0, ErrSoldOut })
		return stock - 1, nil
	})
	_, staleRead := holder(1).Buy(t.Context(), 1)
	if !errors.Is(staleWrite, ErrFenced) || !errors.Is(staleRead, ErrFenced) {
		t.Errorf("the stale holder got %v, and then %v", staleWrite, staleRead)
	}
	if left, err := holder(3).Buy(t.Context(), 1); left != InitialStock-1 || err != nil {
		t.Errorf("%d are left (%v)", left, err)
	}
}
