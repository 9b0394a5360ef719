package fence

import (
	"database/sql"
	"fmt"

	"github.com/distlock/distlock"
)

// Dialect is a kind of database.
type Dialect uint8

// The dialects.
const (
	Postgres Dialect = iota + 1
	MySQL            // and MariaDB
	SQLite           // 3.35 or later
)

// Schema returns the statement that creates the table distlock_fence, unless it
// exists. Run it once, with your migrations. It panics if d is not a dialect.
func (d Dialect) Schema() string {
	s, err := d.statements()
	if err != nil {
		panic(err)
	}
	return s.schema
}

// statements is a dialect's SQL for making and pruning the table.
type statements struct {
	schema string
	now    string // seconds since 1970, by the database's clock
	// highestIdle takes a time, and returns the highest token not used since.
	highestIdle string
	// deleteIdle takes a range of names, a time and the floor.
	deleteIdle     string
	pruneIsolation sql.IsolationLevel
}

func (d Dialect) statements() (statements, error) {
	const highestIdle = `SELECT COALESCE(MAX(token), 0) FROM distlock_fence WHERE used < `
	const deleteIdle = `DELETE FROM distlock_fence WHERE name >= ? AND name < ? AND used < ? AND token <= ?`
	switch d {
	case Postgres:
		return statements{postgresSchema, postgresNow, highestIdle + "$1", postgresDeleteIdle, sql.LevelReadCommitted}, nil
	case MySQL: // at its default level, a DELETE keeps every row that it looked at locked
		return statements{mysqlSchema, mysqlNow, highestIdle + "?", deleteIdle + " ORDER BY name", sql.LevelReadCommitted}, nil
	case SQLite:
		return statements{sqliteSchema, sqliteNow, highestIdle + "?", deleteIdle, sql.LevelDefault}, nil
	}
	return statements{}, fmt.Errorf("%w: the dialect must be fence.Postgres, fence.MySQL or fence.SQLite", distlock.ErrInvalidOption)
}

// floorRow names the row with the highest token that Prune has deleted. No hash
// is spelled like it.
const floorRow = "floor"

const floorToken = `(SELECT token FROM distlock_fence WHERE name = '` + floorRow + `')`

// knownToken is a row's token, or else the floor. Prune raises the floor before
// it deletes, so one snapshot has the one or the other.
const knownToken = `COALESCE((SELECT token FROM distlock_fence WHERE name = $1), ` + floorToken + `, 0)`

const (
	postgresSchema = `CREATE TABLE IF NOT EXISTS distlock_fence (
	name  TEXT COLLATE "C" PRIMARY KEY,
	token BIGINT NOT NULL,
	used  BIGINT NOT NULL
)`
	postgresNow = `extract(epoch FROM clock_timestamp())::bigint`

	// A holder that is paused or cut off inside its transaction keeps the row
	// locked. So unless the session has a limit on idling, the transaction gets one.
	postgresLimitIdling = `set_config('idle_in_transaction_session_timeout',
	COALESCE(NULLIF(current_setting('idle_in_transaction_session_timeout'), '0'), '30s'), true)`

	postgresRaise = `INSERT INTO distlock_fence AS f (name, token, used)
SELECT $1::text, GREATEST($2::bigint, ` + knownToken + `), ` + postgresNow + `
FROM ` + postgresLimitIdling + `
ON CONFLICT (name) DO UPDATE SET token = GREATEST(f.token, $2), used = excluded.used
RETURNING token`

	// postgresRaiseAll is postgresRaise for many rows, which it locks in the order of their
	// names. Its arguments and its result are lists with commas, which any driver can carry.
	postgresRaiseAll = `WITH raised AS (
	INSERT INTO distlock_fence AS f (name, token, used)
	SELECT c.name, GREATEST(c.token, COALESCE((SELECT token FROM distlock_fence WHERE name = c.name), ` + floorToken + `, 0)), ` + postgresNow + `
	FROM ` + postgresLimitIdling + `,
		unnest(string_to_array($1::text, ','), string_to_array($2::text, ',')::bigint[]) AS c (name, token)
	ORDER BY c.name COLLATE "C"
	ON CONFLICT (name) DO UPDATE SET token = GREATEST(f.token, excluded.token), used = excluded.used
	RETURNING name, token)
SELECT string_agg(token::text, ',' ORDER BY name) FROM raised`

	postgresDeleteIdle = `DELETE FROM distlock_fence WHERE name = ANY (ARRAY(
	SELECT name FROM distlock_fence WHERE name >= $1 AND name < $2 AND used < $3 AND token <= $4 FOR UPDATE SKIP LOCKED))`
)

const (
	mysqlSchema = `CREATE TABLE IF NOT EXISTS distlock_fence (
	name  VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin PRIMARY KEY,
	token BIGINT NOT NULL,
	used  BIGINT NOT NULL
) ENGINE = InnoDB`
	mysqlNow = `UNIX_TIMESTAMP()`

	mysqlRaise = `INSERT INTO distlock_fence (name, token, used) VALUES (?, ?, ` + mysqlNow + `)
ON DUPLICATE KEY UPDATE token = LAST_INSERT_ID(GREATEST(token, ?)), used = ` + mysqlNow

	mysqlFloor = `SELECT COALESCE(MAX(token), 0) FROM distlock_fence WHERE name = '` + floorRow + `'`
)

const (
	sqliteSchema = `CREATE TABLE IF NOT EXISTS distlock_fence (
	name  TEXT PRIMARY KEY,
	token INTEGER NOT NULL,
	used  INTEGER NOT NULL
) WITHOUT ROWID`
	sqliteNow = `CAST(strftime('%s', 'now') AS INTEGER)`

	// A write that comes first takes the database's lock, as BEGIN IMMEDIATE does.
	sqliteRaise = `INSERT INTO distlock_fence (name, token, used) VALUES ($1, max($2, ` + knownToken + `), ` + sqliteNow + `)
ON CONFLICT (name) DO UPDATE SET token = excluded.token, used = excluded.used
RETURNING token`
)
