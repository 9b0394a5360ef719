package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const Stock distlock.Scope = "stock"

var product, other = Stock.Key(42), Stock.Key(43)

func nothing(context.Context) error { return nil }

func newLocker(b distlock.Backend, opts ...distlock.LockerOption) *distlock.Locker {
	return distlock.New(b, append([]distlock.LockerOption{distlock.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
}

// inBubble runs a test on a fake clock, with two instances on one store.
func inBubble(t *testing.T, test func(t *testing.T, a, b *distlock.Locker, store *memlock.Backend)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := memlock.New()
		test(t, newLocker(store), newLocker(store), store)
	})
}

func hold(ctx context.Context, t *testing.T, l *distlock.Locker, key distlock.Key, opts ...distlock.Option) *distlock.Lock {
	t.Helper()
	lock, err := l.Acquire(ctx, key, opts...)
	wantErr(t, err, nil)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

// start runs fn until it blocks, and returns where its result will come.
func start(fn func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	synctest.Wait()
	return done
}

func isFree(l *distlock.Locker, key distlock.Key) bool {
	return l.Do(context.Background(), key, nothing, distlock.Wait(0)) == nil
}

func wantErr(t *testing.T, err, want error, texts ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error %q does not say %q", err, text)
		}
	}
}

func wantPanic(t *testing.T, text string, fn func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, text) {
			t.Errorf("got panic %q, want one that says %q", got, text)
		}
	}()
	fn()
}
