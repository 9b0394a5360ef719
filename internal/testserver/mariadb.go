package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/distlock/distlock/internal/testserver/port"
)

// MariaDB is one MariaDB server, whose user root has no password.
type MariaDB struct {
	*Process
	*site
	base      string
	port      *port.Port
	databases atomic.Int64
}

// NewMariaDB is StartMariaDB for a test.
func NewMariaDB(tb testing.TB, opts ...Option) *MariaDB {
	tb.Helper()
	m, err := StartMariaDB(opts...)
	return adopt(tb, m, err)
}

// StartMariaDB starts a server with no data. That takes a few seconds, so tests
// do well to share one, and to call NewDatabase.
func StartMariaDB(opts ...Option) (*MariaDB, error) {
	return build(opts, func(s *site) (*MariaDB, error) {
		base := cmp.Or(os.Getenv("DISTLOCK_MARIADB_BASE"), "/usr")
		program, err := mariaDBServer(base)
		if err != nil {
			return nil, err
		}
		ports, err := s.reserve(1)
		if err != nil {
			return nil, err
		}
		config := []string{
			"[mariadbd]",
			"bind-address=127.0.0.1",
			fmt.Sprint("port=", ports[0].Number),
			"socket=mariadb.sock",
			"tmpdir=" + s.dir, // a server that starts deletes the temporary tables that it finds
			"innodb-log-file-size=8M",
			"innodb-flush-log-at-trx-commit=0",
		}
		if os.Geteuid() == 0 {
			config = append(config, "user=root")
		}
		m := &MariaDB{site: s, base: base, port: ports[0]}
		m.Process, err = s.newProcess("my.cnf", append(config, s.config...), nil, func() error {
			_, err := m.SQL("SELECT 1")
			return err
		})
		if err != nil {
			return nil, err
		}
		files := []string{"--defaults-file=" + filepath.Join(m.Process.dir, "my.cnf"), "--datadir=" + filepath.Join(m.Process.dir, "data")}
		m.command = append([]string{program}, files...)
		install := slices.Concat(files, []string{"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"})
		if _, err := m.runBeside(filepath.Join(base, "bin", "mariadb-install-db"), install...); err != nil {
			return nil, err
		}
		return m, m.Restart()
	})
}

// Addr returns the server's host:port.
func (m *MariaDB) Addr() string { return m.port.Addr() }

// URL returns the server's address as go-sql-driver/mysql takes it, with no database.
func (m *MariaDB) URL() string { return "root@tcp(" + m.Addr() + ")/" }

// NewDatabase creates an empty database and returns URL with its name.
func (m *MariaDB) NewDatabase() (string, error) {
	name := fmt.Sprint("test", m.databases.Add(1))
	_, err := m.SQL("CREATE DATABASE " + name)
	return m.URL() + name, err
}

// SQL runs statements and returns their rows, one to a line, with tabs between columns.
func (m *MariaDB) SQL(statements string) (string, error) {
	return m.runBeside(filepath.Join(m.base, "bin", "mariadb"), "--no-defaults", "--host=127.0.0.1", fmt.Sprint("--port=", m.port.Number),
		"--user=root", "--batch", "--skip-column-names", "--execute="+statements)
}

func mariaDBServer(base string) (string, error) {
	for _, dir := range []string{"sbin", "bin"} {
		if program, err := exec.LookPath(filepath.Join(base, dir, "mariadbd")); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("mariadbd is %w under %s", ErrNotInstalled, base)
}
