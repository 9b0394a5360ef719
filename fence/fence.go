// Package fence keeps a holder that has lost its lock from committing over its
// successor's work. It uses database/sql alone, and links no driver.
//
// A table beside your data has a row for each lock, with the highest token seen.
// A transaction first raises that row to its own token, and is refused if the
// row is higher. The row stays locked until the transaction ends. So no
// transaction commits after one of a later holder, and the transactions under
// one lock run one at a time.
package fence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/distlock/distlock"
)

// Option changes how a transaction is fenced.
type Option func(*settings)

type settings struct {
	isolation sql.IsolationLevel
	only      []distlock.Key
}

// Isolation sets the level at which Tx begins. The default is the database's.
func Isolation(level sql.IsolationLevel) Option {
	return func(s *settings) { s.isolation = level }
}

// Only fences these keys, and no other lock of the context. It lets a leader's
// transactions for different keys run at the same time. The context must hold
// each key exclusively.
func Only(keys ...distlock.Key) Option {
	set := distlock.All(keys...)
	return func(s *settings) { s.only = append(s.only, set) }
}

func resolve(opts []Option) (s settings) {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// Tx runs fn in a transaction that is fenced by every exclusive lock that ctx
// holds, and commits it if fn returns nil. fn must not end the transaction, nor
// begin another under the same lock, which would wait for this one.
//
// These errors mean that nothing was committed:
//   - distlock.ErrLost: a lock is lost, or a later holder has passed the fence.
//     Its holder's context then ends, as after any loss.
//   - distlock.ErrNotHeld: ctx holds no exclusive lock, or one has been released.
//   - errors.ErrUnsupported: the backend has no tokens.
//
// fn's error and the database's pass through, and nothing is retried. As with any
// transaction, a COMMIT that was interrupted may have taken effect.
func (d Dialect) Tx(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error, opts ...Option) error {
	s := resolve(opts)
	p, err := d.newPass(ctx, s.only)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: s.isolation})
	if err != nil {
		return p.withLoss(ctx, fmt.Errorf("distlock: begin a fenced transaction: %w", err))
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := p.present(ctx, d.on(tx)); err != nil {
		return err
	}
	if err := p.withLoss(ctx, fn(tx)); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		if errors.Is(err, sql.ErrTxDone) && ctx.Err() != nil {
			return p.withLoss(ctx, ctx.Err()) // database/sql has rolled it back
		}
		return fmt.Errorf("distlock: commit a fenced transaction: %w", err)
	}
	return nil
}

// Transaction is what Enter needs of a *sql.Tx, a *sqlx.Tx or a gorm.Tx.
type Transaction interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	Rollback() error
}

// Enter fences a transaction that has just begun, before any other statement.
// It fails as Tx does, and has then rolled tx back. The caller commits, and
// should call distlock.Check just before.
func (d Dialect) Enter(ctx context.Context, tx Transaction, opts ...Option) error {
	err := d.enter(ctx, d.on(tx), opts)
	if err != nil {
		_ = tx.Rollback() // it fails only if the transaction is over already
	}
	return err
}

// Row is the result of a query, such as a pgx.Row.
type Row interface{ Scan(dest ...any) error }

// PgxTransaction is what EnterPgx needs of a pgx.Tx.
type PgxTransaction[R Row] interface {
	QueryRow(ctx context.Context, query string, args ...any) R
	Rollback(ctx context.Context) error
}

// EnterPgx is Postgres.Enter for a transaction of pgx's own interface.
func EnterPgx[R Row](ctx context.Context, tx PgxTransaction[R], opts ...Option) error {
	err := Postgres.enter(ctx, postgresTable[R]{tx.QueryRow}, opts)
	if err != nil {
		_ = tx.Rollback(ctx) // if it fails, pgx closes the connection
	}
	return err
}

func (d Dialect) enter(ctx context.Context, t table, opts []Option) error {
	s := resolve(opts)
	if s.isolation != sql.LevelDefault {
		return fmt.Errorf("%w: Isolation is for Tx, since this transaction has begun", distlock.ErrInvalidOption)
	}
	p, err := d.newPass(ctx, s.only)
	if err != nil {
		return err
	}
	return p.present(ctx, t)
}
