package fence_test

// The tests that need a database are in lab/fence.

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fence"
)

// tokenless is a store that grants every claim, with no token.
type tokenless struct{ *memlock.Backend }

func (tokenless) Claim(t *driver.Ticket) { t.Listener.Granted(driver.Grant{}) }

func (tokenless) Release(t *driver.Ticket, _ time.Duration) { t.Listener.Released(nil) }

func TestWhatCannotBeFencedNeverReachesTheDatabase(t *testing.T) {
	locks := distlock.New(memlock.New())
	acquire := func(ctx context.Context, locks *distlock.Locker, key distlock.Key, opts ...distlock.Option) *distlock.Lock {
		lock, err := locks.Acquire(ctx, key, opts...)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = lock.Release() })
		return lock
	}
	held := acquire(t.Context(), locks, Stock.Key("held")).Context()
	released := acquire(held, locks, Stock.Key("released"))
	_ = released.Release()
	expired := acquire(held, locks, Stock.Key("expired"), distlock.Lease(time.Millisecond)).Context()
	<-expired.Done()
	shared := acquire(held, locks, Stock.Key("shared").Shared()).Context()

	for name, tc := range map[string]struct {
		ctx  context.Context
		opts []fence.Option
		want error
	}{
		"no lock":               {t.Context(), nil, distlock.ErrNotHeld},
		"a detached context":    {distlock.Detach(held), nil, distlock.ErrNotHeld},
		"a reader":              {acquire(t.Context(), locks, Stock.Key(1), distlock.Shared()).Context(), nil, distlock.ErrNotHeld},
		"a semaphore":           {acquire(t.Context(), locks, Stock.Key(2).MaxHolders(2)).Context(), nil, distlock.ErrNotHeld},
		"one released of two":   {context.WithoutCancel(released.Context()), nil, distlock.ErrNotHeld},
		"one lost of two":       {context.WithoutCancel(expired), nil, distlock.ErrLost},
		"one tokenless of two":  {acquire(held, distlock.New(tokenless{memlock.New()}), Stock.Key(3)).Context(), nil, errors.ErrUnsupported},
		"one key in two stores": {acquire(held, distlock.New(memlock.New()), Stock.Key("held")).Context(), nil, distlock.ErrInvalidOption},
		"only another key":      {held, []fence.Option{fence.Only(Stock.Key("held")), fence.Only(Stock.Key(4))}, distlock.ErrNotHeld},
		"only a shared key":     {shared, []fence.Option{fence.Only(Stock.Key("shared"))}, distlock.ErrNotHeld},
		"only nothing":          {held, []fence.Option{fence.Only()}, distlock.ErrInvalidKey},
		"only an invalid key":   {held, []fence.Option{fence.Only(Stock.Key(nil))}, distlock.ErrInvalidKey},
	} {
		if err := fence.Postgres.Tx(tc.ctx, nil, nil, tc.opts...); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}

	_, pruneErr := fence.SQLite.Prune(held, nil, 30*time.Second)
	tx := &unusedTx{}
	for _, err := range []error{
		fence.Dialect(0).Tx(held, nil, nil), pruneErr, fence.MySQL.Enter(held, tx, fence.Isolation(sql.LevelSerializable)),
	} {
		if !errors.Is(err, distlock.ErrInvalidOption) {
			t.Errorf("got %v, want ErrInvalidOption", err)
		}
	}
	if !tx.rolledBack {
		t.Error("Enter failed, and left its transaction open")
	}
}

type unusedTx struct {
	fence.Transaction
	rolledBack bool
}

func (tx *unusedTx) Rollback() error {
	tx.rolledBack = true
	return nil
}
