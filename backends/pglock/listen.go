package pglock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/distlock/distlock/internal/engine"
)

// listenerCheck is how long the listener is silent before its connection is tested.
const listenerCheck = 2 * time.Second

// Listen implements engine.Notifier.
func (s *store) Listen(ctx context.Context, ready func()) error {
	if time.Since(s.seen.Load().received) > listenerCheck { // its mark would lengthen the pause after an outage
		return errors.New("no look has succeeded lately")
	}
	c, err := s.pool.dial(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	if c.pooled { // LISTEN would stay on a server's connection, and so reach the pooler's other clients
		ready()
		return s.link.Poll(func() (due []engine.TicketID, err error) {
			err = s.execOnListener(ctx, c, s.statement("wakeups", s.owner), &due)
			return due, err
		})
	}
	if err := s.subscribe(ctx, c); err != nil {
		return err
	}
	ready()
	for err == nil {
		err = s.awaitNotification(ctx, c)
	}
	return err
}

// subscribe also marks the session, as a look does. This one uses no table, so it is still
// there when a DROP SCHEMA has made the others time out.
func (s *store) subscribe(ctx context.Context, c *conn) error {
	const sql = "listen distlock_%d; select pg_try_advisory_lock_shared(hashtext('distlock'), hashtext('%s'))"
	return s.execOnListener(ctx, c, fmt.Sprintf(sql, s.owner, s.namespace), nil)
}

func (s *store) awaitNotification(ctx context.Context, c *conn) error {
	brief, cancel := context.WithTimeout(ctx, listenerCheck)
	defer cancel()
	notification, err := c.WaitForNotification(brief)
	if pgconn.Timeout(err) {
		return s.subscribe(ctx, c) // which changes nothing, and tests the connection
	}
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(notification.Payload, 10, 64)
	s.link.Wake(engine.TicketID(id))
	return err
}

func (s *store) execOnListener(ctx context.Context, c *conn, sql string, reply any) error {
	if c.server != s.pool.server.Load() {
		return errors.New("the address leads to another server")
	}
	ctx, cancel := context.WithTimeout(ctx, s.requestTimeout())
	defer cancel()
	return c.exec(ctx, sql, reply)
}
