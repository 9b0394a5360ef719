// Package fence tests distlock's package of that name on real PostgreSQL,
// MariaDB and SQLite. It is here so that users' go.sum gets none of their drivers.
package fence
