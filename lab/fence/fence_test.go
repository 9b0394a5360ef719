package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fence"
)

func anOvertakenHolderIsRefusedAndTold(t *testing.T, d database) {
	key := distlock.Name("it's \xff " + strings.Repeat("é", 100))
	old := hold(t, t.Context(), key)
	want(t, d.write(old, "1 old"), nil)
	want(t, d.write(old, "2 old again"), nil)
	next := hold(t, t.Context(), key)
	want(t, d.write(next, "3 next"), nil)
	want(t, d.Dialect.Tx(old, d.DB, func(*sql.Tx) error { return errors.New("fn ran") }), distlock.ErrLost)
	want(t, context.Cause(old), distlock.ErrLost)
	want(t, d.write(next, "4 next again"), nil)
	d.wantJournal("1 old", "2 old again", "3 next", "4 next again")
}

func everyExclusiveLockIsFenced(t *testing.T, d database) {
	for overtaken := range 4 {
		outer := hold(t, t.Context(), distlock.All(stock.Key(0), stock.Key(3).Shared()))
		old := hold(t, outer, distlock.Each(stock, 1, 2))
		want(t, d.write(hold(t, t.Context(), stock.Key(overtaken)), "next"), nil)
		if overtaken == 3 { // a reader's token orders nothing
			want(t, d.write(old, "old"), nil)
		} else {
			want(t, d.write(old, "stale"), distlock.ErrLost)
		}
	}
	d.wantJournal("next", "next", "next", "next", "old")
}

func onlyNarrowsTheFence(t *testing.T, d database) {
	leader := hold(t, t.Context(), distlock.Name("leader"))
	one, two := hold(t, leader, stock.Key(1)), hold(t, leader, stock.Key(2))
	want(t, d.Dialect.Tx(one, d.DB, func(*sql.Tx) error {
		if d.Dialect == fence.SQLite { // it has one writer at a time
			return nil
		}
		return d.write(two, "beside", fence.Only(stock.Key(2)))
	}, fence.Only(stock.Key(1))), nil)
	want(t, d.write(hold(t, t.Context(), distlock.All(distlock.Name("leader"), stock.Key(2))), "next"), nil)
	want(t, d.write(one, "one", fence.Only(stock.Key(1))), nil)
	want(t, d.write(two, "two", fence.Only(stock.Key(2))), distlock.ErrLost)
}

func aFailureOrLossCommitsNothing(t *testing.T, d database) {
	store, declined := memlock.New(), errors.New("declined")
	locks := distlock.New(store)
	attempt := func(ctx context.Context, then func() error) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = p.(error)
			}
		}()
		return d.Dialect.Tx(ctx, d.DB, func(tx *sql.Tx) error {
			want(t, record(tx, "undone"), nil)
			return then()
		})
	}
	lose := func() error { store.LoseAll(); return nil }
	for wanted, call := range map[error]func(context.Context) error{
		fmt.Errorf("an error: %w", declined): func(ctx context.Context) error {
			return attempt(ctx, func() error { return declined })
		},
		fmt.Errorf("a panic: %w", declined): func(ctx context.Context) error {
			return attempt(ctx, func() error { panic(declined) })
		},
		fmt.Errorf("a cancellation: %w", context.Canceled): func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return attempt(ctx, func() error { cancel(); return nil })
		},
		fmt.Errorf("a loss: %w", distlock.ErrLost): func(ctx context.Context) error { return attempt(ctx, lose) },
		fmt.Errorf("a loss that ends no context: %w", distlock.ErrLost): func(ctx context.Context) error {
			return attempt(context.WithoutCancel(ctx), lose)
		},
	} {
		lock, err := locks.Acquire(t.Context(), stock.Key(1))
		want(t, err, nil)
		if err := call(lock.Context()); !errors.Is(err, errors.Unwrap(wanted)) {
			t.Errorf("%v, but got %v", wanted, err)
		}
		_ = lock.Release()
	}
	want(t, d.write(hold(t, t.Context(), stock.Key(1)), "the row is free"), nil)
	d.wantJournal("the row is free")
}

func aSuccessorSeesWhatItWaitedFor(t *testing.T, d database) {
	old := hold(t, t.Context(), stock.Key(0))
	// Some of the successor's rows are new, and are locked before the one that it waits for.
	next := hold(t, t.Context(), distlock.Each(stock, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9))
	seen, done := 0, make(chan error, 1)
	want(t, d.Dialect.Tx(old, d.DB, func(tx *sql.Tx) error {
		go func() {
			done <- d.Dialect.Tx(next, d.DB, func(tx *sql.Tx) error { return tx.QueryRow("SELECT count(*) FROM journal").Scan(&seen) })
		}()
		time.Sleep(200 * time.Millisecond) // time for it to overtake, if it can
		return record(tx, "old")
	}), nil)
	want(t, <-done, nil)
	if seen != 1 {
		t.Fatal("the successor did not see the earlier commit")
	}
}

// Everybody holds at once here, and reads and then writes overlapping sets.
func commitsFollowTokensWithoutExclusion(t *testing.T, d database) {
	const keys, seed = 4, 1
	for id := range keys {
		d.exec(fmt.Sprintf("INSERT INTO counters VALUES (%d, 0, 0)", id))
		want(t, d.write(hold(t, t.Context(), stock.Key(id)), "first"), nil)
	}
	var increments, refusals atomic.Int64
	var holders sync.WaitGroup
	for stream := range uint64(6) {
		holders.Go(func() {
			random := rand.New(rand.NewPCG(seed, stream))
			for range 10 {
				ids := random.Perm(keys)[:1+random.IntN(keys)]
				ctx := t.Context()
				for _, id := range ids {
					ctx = hold(t, ctx, stock.Key(id))
				}
				switch err := d.Dialect.Tx(ctx, d.DB, func(tx *sql.Tx) error { return increment(ctx, tx, ids) }); {
				case err == nil:
					increments.Add(int64(len(ids)))
				case errors.Is(err, distlock.ErrLost):
					refusals.Add(1)
				default:
					t.Error(err)
				}
			}
		})
	}
	holders.Wait()
	if sum := d.column("SELECT sum(n) FROM counters")[0]; sum != fmt.Sprint(increments.Load()) || sum == "0" {
		t.Errorf("the counters have %s of %d increments", sum, increments.Load())
	}
	t.Logf("%d transactions were refused", refusals.Load())
}

func increment(ctx context.Context, tx *sql.Tx, ids []int) error {
	for _, id := range ids {
		var last, n int64
		token, err := distlock.Token(ctx, stock.Key(id))
		if err := errors.Join(err, tx.QueryRow(fmt.Sprint("SELECT token, n FROM counters WHERE id = ", id)).Scan(&last, &n)); err != nil {
			return err
		}
		if token < last {
			return fmt.Errorf("token %d was let in after %d", token, last)
		}
		if _, err := tx.Exec(fmt.Sprintf("UPDATE counters SET token = %d, n = %d WHERE id = %d", token, n+1, id)); err != nil {
			return err
		}
	}
	return nil
}

// lateThenOld has a holder write and then the one that it overtook, which must fail.
func lateThenOld(t *testing.T, d database, write func(ctx context.Context, entry string) error) {
	t.Helper()
	old, oldSet := hold(t, t.Context(), stock.Key(1)), hold(t, t.Context(), distlock.Each(stock, 0, 1, 2))
	want(t, write(hold(t, t.Context(), stock.Key(1)), "next"), nil)
	want(t, write(old, "old"), distlock.ErrLost)
	want(t, write(oldSet, "old set"), distlock.ErrLost)
	d.wantJournal("next")
}

func enterRollsBackAnOvertakenTransaction(t *testing.T, d database) {
	lateThenOld(t, d, func(ctx context.Context, entry string) error {
		tx, err := d.Begin()
		want(t, err, nil)
		// Even a caller that ignores the refusal commits nothing.
		return errors.Join(d.Dialect.Enter(ctx, tx), record(tx, entry), tx.Commit())
	})
}

func pruningStillRefusesTheOvertaken(t *testing.T, d database) {
	const idleRows = 300
	prune := func(rows int64) {
		t.Helper()
		if got, err := d.Dialect.Prune(t.Context(), d.DB, time.Hour); got != rows || err != nil {
			t.Fatalf("pruned %d rows, want %d: %v", got, rows, err)
		}
	}
	leader, old := hold(t, t.Context(), distlock.Name("leader")), hold(t, t.Context(), stock.Key(0))
	oldSet := hold(t, t.Context(), distlock.Each(stock, 1, 2))
	last := hold(t, t.Context(), distlock.Each(stock, rand.Perm(idleRows)...))
	want(t, d.write(leader, "leader"), nil)
	want(t, d.write(last, "last"), nil)
	prune(0)
	d.exec("UPDATE distlock_fence SET used = used - 3700")
	want(t, d.write(leader, "leader"), nil)
	prune(idleRows)
	d.exec("UPDATE distlock_fence SET used = 0 WHERE name = 'floor'")
	prune(0)

	want(t, d.write(old, "old"), distlock.ErrLost)
	want(t, d.write(oldSet, "old set"), distlock.ErrLost)
	want(t, d.write(leader, "leader"), nil) // its token is under the floor, but its row was in use
	want(t, d.write(hold(t, leader, stock.Key(0)), "new"), nil)
	d.wantJournal("last", "leader", "leader", "leader", "new")
}

func theResetThatTheErrorNamesWorks(t *testing.T, d database) {
	want(t, d.write(hold(t, t.Context(), stock.Key(1)), "before"), nil)
	d.exec("UPDATE distlock_fence SET token = 9223372036854775807") // of another store
	err := d.write(hold(t, t.Context(), stock.Key(1)), "refused")
	want(t, err, distlock.ErrLost)
	d.exec(regexp.MustCompile("DELETE.*").FindString(err.Error()))
	want(t, d.write(hold(t, t.Context(), stock.Key(1)), "reset"), nil)
	d.wantJournal("before", "reset")
}

func aMissingTableIsNamed(t *testing.T, d database) {
	d.exec("DROP TABLE distlock_fence")
	err := d.write(hold(t, t.Context(), stock.Key(1)), "unfenced")
	if err == nil || errors.Is(err, distlock.ErrLost) || !strings.Contains(err.Error(), "distlock_fence") {
		t.Errorf("got %v", err)
	}
	d.wantJournal()
}
