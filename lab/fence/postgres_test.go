package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/fence"
	"github.com/distlock/distlock/internal/eventually"
)

func pgxIsFenced(t *testing.T, d database) {
	// Behind a pooler, statements are often not prepared.
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		d.exec("DELETE FROM journal")
		lateThenOld(t, d, func(ctx context.Context, entry string) error {
			// A refusal ends ctx, and pgx closes a connection that cannot roll back.
			conn, err := pgx.Connect(t.Context(), d.DSN+"&default_query_exec_mode="+mode)
			want(t, err, nil)
			defer conn.Close(t.Context())
			tx, err := conn.Begin(ctx)
			want(t, err, nil)
			refusal := fence.EnterPgx(ctx, tx)
			_, err = tx.Exec(t.Context(), insert(entry))
			return errors.Join(refusal, err, tx.Commit(t.Context()))
		})
	}
}

func gormIsFenced(t *testing.T, d database) {
	for _, prepared := range []bool{false, true} {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: d.DB}), &gorm.Config{PrepareStmt: prepared})
		want(t, err, nil)
		d.exec("DELETE FROM journal")
		lateThenOld(t, d, func(ctx context.Context, entry string) error {
			return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
				if err := fence.Postgres.Enter(ctx, tx.Statement.ConnPool.(gorm.Tx)); err != nil {
					return err
				}
				return tx.Exec(insert(entry)).Error
			})
		})
	}
}

func anIdleTransactionHasALimit(t *testing.T, d database) {
	const show = "SHOW idle_in_transaction_session_timeout"
	d.SetMaxOpenConns(1)
	for session, wanted := range map[string]string{"0": "30s", "5min": "5min"} {
		d.exec("SET idle_in_transaction_session_timeout = '" + session + "'")
		for _, key := range []distlock.Key{stock.Key(1), distlock.Each(stock, 1, 2)} {
			var inside string
			want(t, d.Dialect.Tx(hold(t, t.Context(), key), d.DB, func(tx *sql.Tx) error { return tx.QueryRow(show).Scan(&inside) }), nil)
			if after := d.column(show)[0]; inside != wanted || after != session {
				t.Errorf("a session's limit of %s was %s inside, and %s afterwards", session, inside, after)
			}
		}
	}
}

func serializationErrorsPassThrough(t *testing.T, d database) {
	const waiting = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	ctx, done := hold(t, t.Context(), stock.Key(1)), make(chan error, 1)
	want(t, d.Dialect.Tx(ctx, d.DB, func(*sql.Tx) error {
		go func() { done <- d.write(ctx, "second", fence.Isolation(sql.LevelSerializable)) }()
		eventually.True(t, "the second transaction waits", func() bool { return len(d.column(waiting)) > 0 })
		return nil
	}), nil)
	err := <-done
	if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "40001" {
		t.Fatalf("got %v", err)
	}
	want(t, d.write(ctx, "retried", fence.Isolation(sql.LevelSerializable)), nil)
	d.wantJournal("retried")
}
