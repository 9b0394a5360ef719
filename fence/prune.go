package fence

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/distlock/distlock"
)

const (
	minIdle = time.Hour
	// sliceCount is how many parts Prune takes the table in, by a name's first
	// two digits, so that it keeps few rows locked.
	sliceCount = 256
)

// Prune deletes the rows of locks that no transaction has used for idle, and
// returns how many. idle must be at least an hour, and over twice as long as any
// transaction. It needs no lock, and can run beside everything else.
//
// The highest token that it deletes stays as a floor for every lock without a
// row, so an overtaken holder is still refused. So may be one that has held its
// lock for all of idle with no fenced transaction: it gets distlock.ErrLost.
func (d Dialect) Prune(ctx context.Context, db *sql.DB, idle time.Duration) (int64, error) {
	s, err := d.statements()
	if err != nil {
		return 0, err
	}
	if idle < minIdle {
		return 0, fmt.Errorf("%w: Prune needs an idle time of at least %v, and not %v", distlock.ErrInvalidOption, minIdle, idle)
	}
	deleted, err := pruner{d, s, db}.prune(ctx, idle)
	if err != nil {
		return deleted, fmt.Errorf("distlock: prune the fence: %w", err)
	}
	return deleted, nil
}

type pruner struct {
	dialect Dialect
	sql     statements
	db      *sql.DB
}

func (p pruner) prune(ctx context.Context, idle time.Duration) (deleted int64, err error) {
	var now, floor int64
	if err := p.db.QueryRowContext(ctx, "SELECT "+p.sql.now).Scan(&now); err != nil {
		return 0, err
	}
	cutoff := now - int64(idle.Seconds())
	if err := p.db.QueryRowContext(ctx, p.sql.highestIdle, cutoff).Scan(&floor); err != nil || floor == 0 {
		return 0, err
	}
	err = p.transact(ctx, func(tx *sql.Tx) error {
		_, err := p.dialect.on(tx).raise(ctx, []claim{{row: floorRow, token: floor}})
		return err
	})
	for slice := 0; slice < sliceCount && err == nil; slice++ {
		var n int64
		n, err = p.deleteSlice(ctx, fmt.Sprintf("%02x", slice), cutoff, floor)
		deleted += n
	}
	return deleted, err
}

func (p pruner) deleteSlice(ctx context.Context, prefix string, cutoff, floor int64) (deleted int64, err error) {
	const afterEveryDigit = "g"
	err = p.transact(ctx, func(tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, p.sql.deleteIdle, prefix, prefix+afterEveryDigit, cutoff, floor)
		if err == nil {
			deleted, err = result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return deleted, nil
}

func (p pruner) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := p.db.BeginTx(ctx, &sql.TxOptions{Isolation: p.sql.pruneIsolation})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}
