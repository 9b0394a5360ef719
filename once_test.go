package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

func ExampleOnce() {
	locks := distlock.New(memlock.New())
	for _, card := range []string{"expired", "good", "good"} {
		err := locks.Do(context.Background(), distlock.Scope("order").Key("ann", 7), func(context.Context) error {
			if card == "expired" {
				return errors.New("declined")
			}
			return nil
		}, distlock.Once(time.Hour))
		fmt.Println("ordered:", err == nil, "duplicate:", errors.Is(err, distlock.ErrDuplicate))
	}
	// Output:
	// ordered: false duplicate: false
	// ordered: true duplicate: false
	// ordered: false duplicate: true
}

func ExampleKey_Once() {
	locks := distlock.New(memlock.New())
	for _, order := range []int{1, 2, 1} {
		key := distlock.All(distlock.Scope("order").Key(order).Once(time.Hour), distlock.Scope("stock").Key(42))
		err := locks.Do(context.Background(), key, func(context.Context) error { return nil })
		fmt.Println("order", order, "is a duplicate:", errors.Is(err, distlock.ErrDuplicate))
	}
	// Output:
	// order 1 is a duplicate: false
	// order 2 is a duplicate: false
	// order 1 is a duplicate: true
}

func ExampleHasOnce() {
	key := distlock.Name("report")
	fmt.Println(distlock.HasOnce(key), distlock.HasOnce(key, distlock.Once(time.Hour)), distlock.HasOnce(key.Once(time.Hour)))
	// Output: false true true
}

func succeeding(context.Context) error { return nil }

func TestOnceIsRefusedWhereItCannotBeKept(t *testing.T) {
	locks, ctx := distlock.New(memlock.New()), t.Context()
	a, b, once := distlock.Name("a"), distlock.Name("b"), distlock.Once(time.Hour)
	_, acquired := locks.Acquire(ctx, a.Once(time.Hour))
	for name, err := range map[string]error{
		"a set":             locks.Do(ctx, distlock.All(a, b), succeeding, once),
		"a whole set's key": distlock.All(a, b).Once(time.Hour).Err(),
		"a shared call":     locks.Do(ctx, a.Once(time.Hour), succeeding, distlock.Shared()),
		"a semaphore":       locks.Do(ctx, a.MaxHolders(2), succeeding, once),
		"no unit":           a.Once(60).Err(),
		"no window":         distlock.CheckOptions(distlock.Once(0)),
		"Acquire":           acquired,
		"an older backend":  distlock.New(ignorant{memlock.New()}).Do(ctx, a, succeeding, once),
	} {
		if !errors.Is(err, distlock.ErrInvalidOption) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// ignorant is a backend that knows nothing of Once.
type ignorant struct{ driver.Backend }

func (b ignorant) Claim(t *driver.Ticket) {
	t.Listener.Granted(driver.Grant{Token: 1})
}

func TestOnceRemembersFromTheSuccessAndNotAPanicOrAReentry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, plain := distlock.New(memlock.New()), distlock.Name("job")
		key := plain.Once(time.Hour)
		do := func(key distlock.Key, fn func(context.Context) error, want error) {
			t.Helper()
			if err := locks.Do(t.Context(), key, fn); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		reenter := func(ctx context.Context) error { return locks.Do(ctx, key, succeeding) }
		func() {
			defer func() { _ = recover() }()
			do(key, func(context.Context) error { panic("broken") }, nil)
		}()
		do(plain, reenter, nil)
		do(key, func(ctx context.Context) error {
			time.Sleep(time.Hour)
			return reenter(ctx)
		}, nil)
		time.Sleep(time.Hour - time.Second)
		do(plain, reenter, nil)
		do(key, succeeding, distlock.ErrDuplicate)

		err := locks.Do(t.Context(), distlock.Name("outer"), reenter)
		if nested, ok := errors.AsType[*distlock.NestedError](err); !ok || errors.Is(err, distlock.ErrDuplicate) || !errors.Is(nested.Refusal, distlock.ErrDuplicate) {
			t.Errorf("a nested duplicate gives %v", err)
		}
		time.Sleep(time.Second)
		do(key, succeeding, nil)
	})
}
