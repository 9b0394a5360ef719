package fence_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/fence"
)

const Stock distlock.Scope = "stock"

// The application's own.
var (
	ctx   context.Context
	locks *distlock.Locker
	db    *sql.DB
)

func ExampleDialect_Schema() {
	fmt.Println(fence.Postgres.Schema())
	// Output:
	// CREATE TABLE IF NOT EXISTS distlock_fence (
	// 	name  TEXT COLLATE "C" PRIMARY KEY,
	// 	token BIGINT NOT NULL,
	// 	used  BIGINT NOT NULL
	// )
}

func ExampleDialect_Tx() {
	err := locks.Do(ctx, Stock.Key(42), func(ctx context.Context) error {
		return fence.Postgres.Tx(ctx, db, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE stock SET units = 99 WHERE id = 42`)
			return err
		}, fence.Isolation(sql.LevelRepeatableRead))
	})
	log.Print(err)
}

// Under a leader's lock, transactions for different products can run together.
func ExampleOnly() {
	product := Stock.Key(42)
	err := locks.Do(ctx, product, func(ctx context.Context) error {
		return fence.Postgres.Tx(ctx, db, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE stock SET price = 5 WHERE id = 42`)
			return err
		}, fence.Only(product))
	})
	log.Print(err)
}

func ExampleDialect_Enter() {
	err := locks.Do(ctx, Stock.Key(42), func(ctx context.Context) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // does nothing after Commit
		if err := fence.MySQL.Enter(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE stock SET units = 99 WHERE id = 42`); err != nil {
			return err
		}
		if err := distlock.Check(ctx); err != nil {
			return err
		}
		return tx.Commit()
	})
	log.Print(err)
}

func ExampleEnterPgx() {
	var tx fence.PgxTransaction[fence.Row] // a pgx.Tx that has just begun
	if err := fence.EnterPgx(ctx, tx); err != nil {
		log.Print("rolled back: ", err)
	}
}

func ExampleDialect_Prune() {
	deleted, err := fence.Postgres.Prune(ctx, db, 7*24*time.Hour)
	log.Print(deleted, err)
}
