// Package shop is the examples' business logic: stock in a SQL database.
//
// It reads the stock and then writes it, which is right only under a lock.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	_ "modernc.org/sqlite" // the database/sql driver

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/fence"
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
)

// These statements, and all the others, suit both SQLite and PostgreSQL.
const (
	stockTable = `CREATE TABLE IF NOT EXISTS stock (product BIGINT PRIMARY KEY, units BIGINT NOT NULL)`
	salesTable = `CREATE TABLE IF NOT EXISTS sales (product BIGINT NOT NULL)`
)

// Shop is one instance's view of the database.
type Shop struct {
	db       *sql.DB
	payment  time.Duration
	transact func(context.Context, *sql.DB, func(*sql.Tx) error, ...fence.Option) error
}

// Open opens or creates the SQLite database at path, which several processes may
// share. The empty path is a database in memory. Each sale takes as long as payment.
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
	s, err := New(ctx, db, fence.SQLite, payment)
	if err != nil {
		return nil, fmt.Errorf("open the database %q: %w", path, err)
	}
	return s, nil
}

// New is Open for a database that is open already. The Shop takes it over.
func New(ctx context.Context, db *sql.DB, dialect fence.Dialect, payment time.Duration) (*Shop, error) {
	for _, table := range []string{stockTable, salesTable, dialect.Schema()} {
		if _, err := db.ExecContext(ctx, table); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return &Shop{db: db, payment: payment, transact: dialect.Tx}, nil
}

// Close closes the database.
func (s *Shop) Close() error { return s.db.Close() }

// Unfenced returns the same shop for callers that hold no lock, to show what
// happens to them.
func (s *Shop) Unfenced() *Shop {
	return &Shop{db: s.db, payment: s.payment, transact: plainTx}
}

func plainTx(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error, _ ...fence.Option) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Buy sells one unit, and returns how many are left. ctx must hold the product's lock.
func (s *Shop) Buy(ctx context.Context, product int64) (int64, error) {
	results, err := s.BuyBatch(ctx, []int64{product})
	if err != nil {
		return 0, err
	}
	return results[0].Value, results[0].Err
}

// BuyBatch is Buy for the callers of one batch, who all ask for the same product.
// They pay at the same time, and share one read and one write.
func (s *Shop) BuyBatch(ctx context.Context, products []int64) ([]distlock.Result[int64], error) {
	stock, err := s.read(ctx, products[0])
	if err != nil {
		return nil, err
	}
	results, sold := make([]distlock.Result[int64], len(products)), 0
	for i := range results {
		if stock <= 0 {
			results[i].Err = ErrSoldOut
			continue
		}
		stock, sold = stock-1, sold+1
		results[i].Value = stock
	}
	if sold == 0 {
		return results, nil
	}
	select {
	case <-time.After(s.payment):
		return results, s.write(ctx, products[0], stock, sold)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Restock adds units, and returns the new stock. ctx must hold the product's lock.
func (s *Shop) Restock(ctx context.Context, product, units int64) (int64, error) {
	if units < 1 || units > 1_000_000 {
		return 0, ErrUnits
	}
	stock, err := s.read(ctx, product)
	if err != nil {
		return 0, err
	}
	return stock + units, s.write(ctx, product, stock+units, 0)
}

// SetStock replaces a product's stock. ctx must hold the product's lock.
func (s *Shop) SetStock(ctx context.Context, product, units int64) error {
	return s.write(ctx, product, units, 0)
}

// Sold returns the number of orders for a product.
func (s *Shop) Sold(ctx context.Context, product int64) (sold int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM sales WHERE product = $1`, product).Scan(&sold)
	return sold, err
}

// read and write are two transactions, so that none is open during a payment.
// Both are fenced, so a holder that was paused past its lease can change nothing
// once its successor has read.
func (s *Shop) read(ctx context.Context, product int64) (stock int64, err error) {
	err = s.brief(ctx, func(tx *sql.Tx) error {
		return tx.QueryRow(`SELECT COALESCE((SELECT units FROM stock WHERE product = $1), $2)`, product, InitialStock).Scan(&stock)
	})
	return stock, err
}

func (s *Shop) write(ctx context.Context, product, stock int64, orders int) error {
	return s.brief(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO stock VALUES ($1, $2) ON CONFLICT (product) DO UPDATE SET units = $2`, product, stock)
		if err == nil && orders > 0 {
			_, err = tx.Exec(`INSERT INTO sales VALUES ($1)`+strings.Repeat(`, ($1)`, orders-1), product)
		}
		return err
	})
}

// brief runs a transaction to its end. Interrupting it would cost the
// connection, and with that a database in memory.
func (s *Shop) brief(ctx context.Context, fn func(*sql.Tx) error) error {
	return s.transact(context.WithoutCancel(ctx), s.db, fn)
}
