package testserver_test

import (
	"strings"
	"testing"

	"github.com/distlock/distlock/internal/testserver"
)

func wantRows(t *testing.T, server interface{ SQL(string) (string, error) }, statements, want string) {
	t.Helper()
	if got, err := server.SQL(statements); got != want || err != nil {
		t.Fatalf("%s: got %q, %v; want %q", statements, got, err, want)
	}
}

func TestPostgresTellsACrashFromAShutdown(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.Password("p@ss /word"))
	wantRows(t, server, "CREATE UNLOGGED TABLE t AS SELECT 1", "")
	server.Shutdown()
	check(t, server.Restart())
	wantRows(t, server, "SELECT count(*) FROM t", "1")
	server.Pause()
	check(t, server.Restart())
	wantRows(t, server, "SELECT count(*) FROM t", "0")

	standby, err := server.StartStandby()
	check(t, err)
	wantRows(t, standby, "SELECT pg_is_in_recovery()", "t")
	check(t, standby.Promote())
	wantRows(t, standby, "SELECT pg_is_in_recovery()", "f")
}

func TestMariaDBMakesDatabases(t *testing.T) {
	t.Parallel()
	server := testserver.NewMariaDB(t)
	url, err := server.NewDatabase()
	check(t, err)
	wantRows(t, server, "SHOW DATABASES LIKE 'test%'", strings.TrimPrefix(url, server.URL()))
}
