package fence_test

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fence"
	"github.com/distlock/distlock/internal/testserver"
)

// BenchmarkTx commits an empty fenced transaction, under locks that are in memory.
func BenchmarkTx(b *testing.B) {
	b.Run("PostgreSQL", func(b *testing.B) { timeTx(b, fence.Postgres, "pgx", testserver.NewPostgres(b).NewDatabase) })
	b.Run("MariaDB", func(b *testing.B) { timeTx(b, fence.MySQL, "mysql", testserver.NewMariaDB(b).NewDatabase) })
}

func timeTx(b *testing.B, dialect fence.Dialect, driver string, create func() (string, error)) {
	dsn, err := create()
	want(b, err, nil)
	db, err := sql.Open(driver, dsn)
	want(b, err, nil)
	defer db.Close()
	_, err = db.Exec(dialect.Schema())
	want(b, err, nil)
	locks := distlock.New(memlock.New())
	commit := func(ctx context.Context) error { return dialect.Tx(ctx, db, func(*sql.Tx) error { return nil }) }
	for _, size := range []int{1, 10, 100} {
		b.Run(fmt.Sprint("locks=", size), func(b *testing.B) {
			key := distlock.Each(stock, rand.Perm(size)...)
			for b.Loop() {
				want(b, locks.Do(b.Context(), key, commit), nil)
			}
		})
	}
}
