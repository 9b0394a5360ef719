package pglock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/distlock/distlock/internal/hangup"
)

const (
	// connectTimeout is for each host, so that a silent one is passed over.
	connectTimeout = 5 * time.Second
	// dialTimeout is for all of them, and for the hooks of a lent pool.
	dialTimeout = time.Minute
	// A connection that has been idle for trustedIdle has pingTimeout to show that it is alive.
	trustedIdle, pingTimeout = 2 * time.Second, 500 * time.Millisecond
)

// conn is one connection to a primary.
type conn struct {
	*pgx.Conn
	server     string // when it started, which tells one from another
	pooled     bool   // a pooler is in between
	generation int64  // the pool's, when this was made
	idleSince  time.Time
}

// connect makes a connection as the pool of that configuration would.
func connect(ctx context.Context, pool *pgxpool.Config) (*conn, error) {
	made, err := dial(ctx, pool)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: made}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if pool.AfterConnect != nil {
		err = pool.AfterConnect(ctx, made)
	}
	if err == nil {
		err = c.identify(ctx)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func dial(ctx context.Context, pool *pgxpool.Config) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	config := pool.ConnConfig.Copy()
	if options := config.Connect2Options; options != nil { // the pool is from pgxpool.New2
		options.OnNotice, options.OnNotification = noteUnreplicated, nil
		validate := options.ValidateConnect
		options.ValidateConnect = func(ctx context.Context, c *pgconn.PgConn, info pgconn.ConnectionInfo) error {
			if err := pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, c); err != nil || validate == nil {
				return err
			}
			return validate(ctx, c, info)
		}
		return pgx.Connect2(ctx, config.Connect2String, *options)
	}
	if pool.BeforeConnect != nil {
		if err := pool.BeforeConnect(ctx, config); err != nil {
			return nil, err
		}
	}
	config.OnNotice, config.OnNotification = noteUnreplicated, nil
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	dialPlainly := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		made, err := dialPlainly(ctx, network, addr)
		return hangup.Conn{Conn: made}, err
	}
	return pgx.ConnectConfig(ctx, config)
}

func (c *conn) identify(ctx context.Context) error {
	var server struct {
		Started string
		PID     uint32
	}
	err := c.exec(ctx, "select json_build_object('started', pg_postmaster_start_time() at time zone 'UTC', 'pid', pg_backend_pid())", &server)
	c.server, c.pooled = server.Started, server.PID != c.PgConn().PID() // a pooler makes one up
	return err
}

// isAlive finds out that idle_session_timeout, a pooler or a firewall has ended a spare
// connection, before a batch fails on it.
func (c *conn) isAlive(ctx context.Context) bool {
	if time.Since(c.idleSince) < trustedIdle {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return c.Ping(ctx) == nil
}

const unreplicatedMark = "distlock: unreplicated"

// noteUnreplicated marks a connection whose wait for a synchronous standby was
// cancelled. The server then reports success, with only a warning.
func noteUnreplicated(c *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		c.CustomData()[unreplicatedMark] = true
	}
}

// exec runs statements as one transaction. Unless reply is nil, the last must give
// one JSON value, which is decoded into it.
//
// They go as a single message of the simple protocol. Every pooler passes that, and
// the server needs nothing more to commit it, so a client that stalls holds no stripe.
func (c *conn) exec(ctx context.Context, sql string, reply any) error {
	results, err := c.PgConn().Exec(ctx, sql).ReadAll()
	switch {
	case c.PgConn().CustomData()[unreplicatedMark] != nil:
		c.close()
		return errors.New("the wait for a synchronous standby was cancelled")
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(results[len(results)-1].Rows[0][0], reply)
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = c.Close(ctx)
	_ = c.PgConn().Conn().Close() // after a time-out, pgx would keep it for 15 s
}
