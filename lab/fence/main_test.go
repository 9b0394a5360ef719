package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fence"
	"github.com/distlock/distlock/internal/testserver"
)

const stock distlock.Scope = "stock"

func TestMain(m *testing.M) {
	// GORM has no way to stop its cache of prepared statements.
	goleak.VerifyTestMain(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

// source says how to open a database.
type source struct {
	Dialect     fence.Dialect
	Driver, DSN string
}

// database has the fence's table, a journal and a counter.
type database struct {
	source
	*sql.DB
	t *testing.T
}

type properties map[string]func(*testing.T, database)

func TestOnRealDatabases(t *testing.T) {
	everywhere := properties{
		"AnOvertakenHolderIsRefusedAndTold":    anOvertakenHolderIsRefusedAndTold,
		"EveryExclusiveLockIsFenced":           everyExclusiveLockIsFenced,
		"OnlyNarrowsTheFence":                  onlyNarrowsTheFence,
		"AFailureOrLossCommitsNothing":         aFailureOrLossCommitsNothing,
		"ASuccessorSeesWhatItWaitedFor":        aSuccessorSeesWhatItWaitedFor,
		"CommitsFollowTokensWithoutExclusion":  commitsFollowTokensWithoutExclusion,
		"EnterRollsBackAnOvertakenTransaction": enterRollsBackAnOvertakenTransaction,
		"PruningStillRefusesTheOvertaken":      pruningStillRefusesTheOvertaken,
		"TheResetThatTheErrorNamesWorks":       theResetThatTheErrorNamesWorks,
		"AMissingTableIsNamed":                 aMissingTableIsNamed,
		"APausedLeaderCommitsNothing":          aPausedLeaderCommitsNothing,
	}
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		server := testserver.NewPostgres(t)
		run(t, fence.Postgres, "pgx", server.NewDatabase, everywhere, properties{
			"PgxIsFenced":                    pgxIsFenced,
			"GORMIsFenced":                   gormIsFenced,
			"AnIdleTransactionHasALimit":     anIdleTransactionHasALimit,
			"SerializationErrorsPassThrough": serializationErrorsPassThrough,
		})
	})
	t.Run("MariaDB", func(t *testing.T) {
		t.Parallel()
		run(t, fence.MySQL, "mysql", testserver.NewMariaDB(t).NewDatabase, everywhere)
	})
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		run(t, fence.SQLite, "sqlite", func() (string, error) {
			return "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)", nil
		}, everywhere)
	})
}

// run gives each property a new database.
func run(t *testing.T, dialect fence.Dialect, driver string, create func() (string, error), lists ...properties) {
	for _, list := range lists {
		for name, property := range list {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				dsn, err := create()
				want(t, err, nil)
				db, err := sql.Open(driver, dsn)
				want(t, err, nil)
				defer db.Close()
				d := database{source{dialect, driver, dsn}, db, t}
				d.exec(dialect.Schema(), dialect.Schema(), "CREATE TABLE journal (entry VARCHAR(64))",
					"CREATE TABLE counters (id INT PRIMARY KEY, token BIGINT, n INT)")
				property(t, d)
			})
		}
	}
}

func want(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func (d database) exec(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		_, err := d.Exec(statement)
		want(d.t, err, nil)
	}
}

func (d database) column(query string) (values []string) {
	d.t.Helper()
	rows, err := d.Query(query)
	want(d.t, err, nil)
	defer rows.Close()
	for rows.Next() {
		var value string
		want(d.t, rows.Scan(&value), nil)
		values = append(values, value)
	}
	want(d.t, rows.Err(), nil)
	return values
}

func (d database) wantJournal(entries ...string) {
	d.t.Helper()
	if got := d.column("SELECT entry FROM journal ORDER BY entry"); !slices.Equal(got, entries) {
		d.t.Fatalf("the journal has %q, want %q", got, entries)
	}
}

func insert(entry string) string { return fmt.Sprintf("INSERT INTO journal VALUES ('%s')", entry) }

func record(tx *sql.Tx, entry string) error {
	_, err := tx.Exec(insert(entry))
	return err
}

func (d database) write(ctx context.Context, entry string, opts ...fence.Option) error {
	return d.Dialect.Tx(ctx, d.DB, func(tx *sql.Tx) error { return record(tx, entry) }, opts...)
}

var granting sync.Mutex

// hold takes key in a store of its own, with a higher token than any before. So
// earlier holders are overtaken and cannot know it: only the database can stop them.
func hold(t *testing.T, ctx context.Context, key distlock.Key) context.Context {
	t.Helper()
	granting.Lock()
	defer granting.Unlock()
	defer time.Sleep(time.Millisecond) // memlock's tokens follow the clock
	lock, err := distlock.New(memlock.New()).Acquire(ctx, key)
	want(t, err, nil)
	t.Cleanup(func() { _ = lock.Release() })
	return lock.Context()
}
