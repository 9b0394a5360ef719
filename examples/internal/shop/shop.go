// Package shop is the examples' business logic: stock in an embedded database.
//
// It reads the stock and then writes it, which is right only under a lock.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"

	_ "modernc.org/sqlite" // the database/sql driver

	"github.com/distlock/distlock"
)

// Stock is the scope of the products' locks, in every example.
const Stock distlock.Scope = "stock"

// InitialStock is what a product starts with.
const InitialStock = 100

var (
	// ErrSoldOut says that none is left.
	ErrSoldOut = errors.New("sold out")
	// ErrUnits says that a delivery's size makes no sense.
	ErrUnits = errors.New("units must be from 1 to 1000000")
	// ErrFenced says that a later holder of the lock has been at the product.
	ErrFenced = errors.New("the database refused a stale fencing token")
)

const schema = `
CREATE TABLE IF NOT EXISTS products (id INTEGER PRIMARY KEY, stock INTEGER NOT NULL, fence INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, product INTEGER NOT NULL)`

const stampAndRead = `
INSERT INTO products (id, stock, fence) VALUES (?1, ?2, ?3)
ON CONFLICT DO UPDATE SET fence = ?3 WHERE fence <= ?3
RETURNING stock`

// Shop is one instance's view of the database.
type Shop struct {
	db      *sql.DB
	read    *sql.Stmt // prepared, since every buyer runs it
	payment time.Duration
	token   func(context.Context, distlock.Key) (int64, error)
}

// Open opens or creates the database at path, which several processes may share.
// The empty path is a database in memory. Each sale takes as long as payment.
func Open(ctx context.Context, path string, payment time.Duration) (*Shop, error) {
	name := ":memory:"
	if path != "" {
		name = url.PathEscape(path)
	}
	db, err := sql.Open("sqlite", "file:"+name+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time
	s := &Shop{db: db, payment: payment, token: distlock.Token}
	if _, err = db.ExecContext(ctx, schema); err == nil {
		s.read, err = db.PrepareContext(ctx, stampAndRead)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %q: %w", path, err), db.Close())
	}
	return s, nil
}

// Close closes the database.
func (s *Shop) Close() error { return s.db.Close() }

// Unfenced returns the same shop for callers that hold no lock, to show what
// happens to them.
func (s *Shop) Unfenced() *Shop {
	return s.withToken(0)
}

func (s *Shop) withToken(token int64) *Shop {
	fixed := *s
	fixed.token = func(context.Context, distlock.Key) (int64, error) { return token, nil }
	return &fixed
}

// Buy sells one unit, and returns how many are left. ctx must hold the product's lock.
func (s *Shop) Buy(ctx context.Context, product int64) (int64, error) {
	return s.change(ctx, product, func(stock int64) (int64, error) {
		if stock <= 0 {
			return 0, ErrSoldOut
		}
		select {
		case <-time.After(s.payment):
			return stock - 1, nil
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	})
}

// Restock adds units, and returns the new stock. ctx must hold the product's lock.
func (s *Shop) Restock(ctx context.Context, product, units int64) (int64, error) {
	if units < 1 || units > 1_000_000 {
		return 0, ErrUnits
	}
	return s.change(ctx, product, func(stock int64) (int64, error) { return stock + units, nil })
}

// Sold returns the number of orders for a product.
func (s *Shop) Sold(ctx context.Context, product int64) (sold int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM orders WHERE product = ?`, product).Scan(&sold)
	return sold, err
}

// change reads a product's stock, and writes what decide makes of it.
//
// The read stamps the row with the lock's fencing token, and the write needs that
// stamp still there. So a holder that was paused past its lease can change nothing
// once its successor has read.
func (s *Shop) change(ctx context.Context, product int64, decide func(stock int64) (int64, error)) (int64, error) {
	token, err := s.token(ctx, Stock.Key(product))
	if err != nil {
		return 0, err
	}
	// The statements are brief, and interrupting one would cost the connection.
	ctx = context.WithoutCancel(ctx)
	var before int64
	err = s.read.QueryRowContext(ctx, product, InitialStock, token).Scan(&before)
	if err != nil {
		return 0, fenced(err)
	}
	after, err := decide(before)
	if err != nil {
		return 0, err
	}

	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	err = tx.QueryRowContext(ctx, `UPDATE products SET stock = ? WHERE id = ? AND fence = ? RETURNING stock`, after, product, token).Scan(&after)
	if err == nil && after < before {
		_, err = tx.ExecContext(ctx, `INSERT INTO orders (product) VALUES (?)`, product)
	}
	if err != nil {
		return 0, fenced(err)
	}
	return after, tx.Commit()
}

func fenced(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrFenced
	}
	return err
}
