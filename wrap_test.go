package distlock_test

import (
	"context"
	"io/fs"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

func byID(_ context.Context, id int) distlock.Key   { return Stock.Key(id) }
func double(_ context.Context, id int) (int, error) { return 2 * id, nil }

type reduceFunc func(ctx context.Context, note string, id int64, amounts ...int) (int, string, error)

func TestWrapArgsPassesEverythingThrough(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, store *memlock.Backend) {
		reduce := distlock.WrapArgs(a, keyfunc.Args(Stock, 1), reduceFunc(func(ctx context.Context, note string, _ int64, amounts ...int) (int, string, error) {
			_, err := distlock.Token(ctx, product)
			wantErr(t, err, nil)
			switch note {
			case "fail":
				err = fs.ErrExist
			case "lose":
				store.LoseAll()
			case "panic":
				panic("boom")
			}
			return len(amounts), note, err
		}))
		for note, want := range map[string]error{"succeed": nil, "fail": fs.ErrExist, "lose": distlock.ErrLost} {
			n, text, err := reduce(t.Context(), note, 42, 1, 2, 3)
			if wantErr(t, err, want); n != 3 || text != note {
				t.Errorf("got %d, %q from %q", n, text, note)
			}
		}
		wantPanic(t, "boom", func() { _, _, _ = reduce(t.Context(), "panic", 42) })

		hold(t.Context(), t, b, product)
		n, text, err := reduce(t.Context(), "busy", 42, 1)
		if wantErr(t, err, distlock.ErrBusy); n != 0 || text != "" {
			t.Errorf("a refused call returned %d, %q", n, text)
		}
	})
}

func TestWrongShapesPanicAtWiring(t *testing.T) {
	locks, first := newLocker(memlock.New()), keyfunc.Args(Stock, 0)
	wantPanic(t, "not a function", func() { distlock.WrapArgs(locks, first, 7) })
	wantPanic(t, "must be a context.Context", func() { distlock.WrapArgs(locks, first, func(int) error { return nil }) })
	wantPanic(t, "must be an error", func() { distlock.WrapArgs(locks, first, func(context.Context, int) {}) })
	wantPanic(t, "one is nil", func() { distlock.WrapArgs(locks, first, reduceFunc(nil)) })
	wantPanic(t, "one is nil", func() { distlock.Wrap(nil, byID, double) })
}
