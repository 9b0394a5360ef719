package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/distlock/distlock/fence"
)

const (
	initialStock = 1_000_000_000 // no run sells out
	// tillConnections is each process's pool. More only lengthen PostgreSQL's
	// queue for the row, which slows the contenders that lock there.
	tillConnections = 4
)

var (
	errSoldOut       = errors.New("sold out")
	errBooksDisagree = errors.New("stock and orders disagree")
)

// A till is one process's connection to the sale's PostgreSQL.
type till struct{ pool *pgxpool.Pool }

func openTill(url string) (till, error) {
	pool, err := pgxpool.New(context.Background(), fmt.Sprintf("%s&pool_min_conns=%d&pool_max_conns=%[2]d", url, tillConnections))
	return till{pool}, err
}

func (t till) Close() error {
	t.pool.Close()
	return nil
}

// A beginning starts a sale's transaction, and returns the product's stock.
type beginning func(ctx context.Context, tx pgx.Tx, product int64) (stock int64, err error)

func plainRead(ctx context.Context, tx pgx.Tx, product int64) (stock int64, err error) {
	err = tx.QueryRow(ctx, `SELECT units FROM stock WHERE product = $1`, product).Scan(&stock)
	return stock, err
}

func lockingRead(ctx context.Context, tx pgx.Tx, product int64) (stock int64, err error) {
	err = tx.QueryRow(ctx, `SELECT units FROM stock WHERE product = $1 FOR UPDATE`, product).Scan(&stock)
	return stock, err
}

func fencedRead(ctx context.Context, tx pgx.Tx, product int64) (stock int64, err error) {
	if err := fence.EnterPgx(ctx, tx); err != nil {
		return 0, err
	}
	return plainRead(ctx, tx, product)
}

// sell is the transaction of every contender but sellInOneStatement. It writes
// back what it read, so a second holder makes stock and orders disagree.
func (t till) sell(ctx context.Context, begin beginning, product int64, orders int) error {
	return pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
		stock, err := begin(ctx, tx, product)
		if err != nil {
			return err
		}
		if stock < int64(orders) {
			return errSoldOut
		}
		products := slices.Repeat([]int64{product}, orders)
		_, err = tx.Exec(ctx, `
WITH ordered AS (INSERT INTO orders (product) SELECT unnest($3::bigint[]))
UPDATE stock SET units = $2 WHERE product = $1`, product, stock-int64(orders), products)
		return err
	})
}

func (t till) sellInOneStatement(ctx context.Context, product int64) error {
	done, err := t.pool.Exec(ctx, `
WITH sold AS (UPDATE stock SET units = units - 1 WHERE product = $1 AND units > 0 RETURNING product)
INSERT INTO orders (product) SELECT product FROM sold`, product)
	if err == nil && done.RowsAffected() == 0 {
		return errSoldOut
	}
	return err
}

// reset makes new tables, so that no run inherits another's dead rows.
func (t till) reset(product int64) error {
	_, err := t.pool.Exec(context.Background(), fmt.Sprintf(`
DROP TABLE IF EXISTS stock, orders, distlock_fence;
CREATE TABLE stock (product BIGINT PRIMARY KEY, units BIGINT NOT NULL);
CREATE TABLE orders (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, product BIGINT NOT NULL);
INSERT INTO stock VALUES (%d, %d);
%s`, product, initialStock, fence.Postgres.Schema()))
	return err
}

// audit fails unless the stock and the orders both agree with what buyers were told.
func (t till) audit(sales int64) error {
	var stock, orders int64
	err := t.pool.QueryRow(context.Background(), `SELECT units, (SELECT count(*) FROM orders) FROM stock`).Scan(&stock, &orders)
	if err == nil && (orders != sales || initialStock-stock != sales) {
		return fmt.Errorf("%w: %d sales, %d orders, and the stock fell by %d", errBooksDisagree, sales, orders, initialStock-stock)
	}
	return err
}
