package engine_test

// This file is a whole store, which conformance_test.go puts through the suite.
// A table in memory stands for the server, and a client for one Backend's
// connection to it.

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

const tokensPerGrant = 1000

type table struct {
	mu        sync.Mutex
	queues    map[string][]*row
	records   map[string]time.Time // when each expires; a real store also sweeps them
	lastToken int64
}

type row struct {
	engine.Ticket
	engine.Entry
	owner   *client
	expires time.Time
}

type client struct {
	*table
	link    *engine.Link
	wakeUps chan engine.TicketID
}

func (c *client) Connect(link *engine.Link) (engine.Conn, error) {
	c.link = link
	return c, nil
}

func (c *client) Explain(err error) error { return err }

// Look has nothing to check, since this server never forgets.
func (c *client) Look(context.Context) (engine.View, error) {
	return engine.View{Until: time.Now().Add(24 * time.Hour)}, nil
}

func (c *client) Apply(ctx context.Context, ops []*engine.Op, results []engine.Result) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
		return context.DeadlineExceeded // the engine has cleaned up after these
	}
	for i, op := range ops {
		results[i] = c.apply(op)
		c.advance(op.Lock)
	}
	return nil
}

func (c *client) apply(op *engine.Op) engine.Result {
	if until := time.Now().Add(op.Remember); op.Remember > 0 && until.After(c.records[op.Lock]) {
		c.records[op.Lock] = until
	}
	queue := c.advance(op.Lock)
	i := slices.IndexFunc(queue, func(r *row) bool { return r.owner == c && r.ID == op.ID })
	switch {
	case op.Once && op.Verb.Claims() && time.Now().Before(c.records[op.Lock]):
		return engine.Result{Outcome: engine.Recorded}
	case i < 0 && op.Verb.Claims():
		c.queues[op.Lock] = append(queue, &row{Ticket: op.Ticket, owner: c})
		return c.claim(op, len(queue), engine.Queued)
	case i < 0:
		return engine.Result{Outcome: engine.Absent}
	case queue[i].Holder.Broken && (op.Verb.Claims() || op.Verb == engine.Renew):
		return engine.Result{Outcome: engine.Broken}
	case op.Verb.Claims():
		return c.claim(op, i, engine.Waiting)
	}
	r := queue[i]
	r.Followers, r.expires = op.Followers, time.Now().Add(op.TTL)
	r.Caller = cmp.Or(op.Caller(), r.Caller)
	r.Holder.Kept = op.Verb == engine.Keep
	if op.Verb == engine.Release || r.Holder.Broken {
		c.queues[op.Lock] = slices.Delete(queue, i, i+1)
	}
	if !r.Granted {
		return engine.Result{Outcome: engine.Absent}
	}
	return engine.Result{Outcome: engine.Done}
}

// claim grants the ticket at place i if the queue rule allows.
func (c *client) claim(op *engine.Op, i int, otherwise engine.Outcome) engine.Result {
	queue, now := c.queues[op.Lock], time.Now()
	for _, r := range queue {
		if r.owner == c && !r.Granted {
			r.expires = now.Add(engine.Liveness)
		}
	}
	r := queue[i]
	r.Followers = op.Followers
	if i >= len(admitted(queue)) {
		return engine.Result{Outcome: otherwise}
	}
	c.lastToken += tokensPerGrant
	r.Granted, r.expires = true, now.Add(op.TTL)
	r.Holder = driver.Holder{Process: driver.ThisProcess(), Mode: driver.Mode(r.Limit), Token: c.lastToken, Since: now}
	return engine.Result{Outcome: engine.Granted, Grant: driver.Grant{Token: c.lastToken, SpareTokens: tokensPerGrant - 1}}
}

// admitted returns the tickets that may hold the lock.
func admitted(queue []*row) []*row {
	return queue[:engine.Admitted(queue, func(r *row) int32 { return r.Limit })]
}

// advance drops who has expired, wakes who may now enter, and returns the queue.
func (t *table) advance(lock string) []*row {
	now := time.Now()
	queue := slices.DeleteFunc(t.queues[lock], func(r *row) bool { return r.expires.Before(now) })
	t.queues[lock] = queue
	if len(queue) == 0 {
		delete(t.queues, lock)
	}
	for _, r := range admitted(queue) {
		if !r.Granted {
			r.wake()
		}
	}
	return queue
}

func (r *row) wake() {
	select {
	case r.owner.wakeUps <- r.ID:
	default: // a heartbeat makes up for it
	}
}

func (c *client) Listen(ctx context.Context, ready func()) error {
	ready()
	for {
		select {
		case id := <-c.wakeUps:
			c.link.Wake(id)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *client) Queue(_ context.Context, lock string) (entries []engine.Entry, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.advance(lock) {
		entries = append(entries, r.Entry)
	}
	return entries, nil
}

func (c *client) Locks(_ context.Context, prefix string) (locks []string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for lock := range c.queues {
		if strings.HasPrefix(lock, prefix) && len(c.advance(lock)) > 0 {
			locks = append(locks, lock)
		}
	}
	return locks, nil
}

func (c *client) Break(_ context.Context, lock string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.records, lock)
	c.queues[lock] = slices.DeleteFunc(c.queues[lock], func(r *row) bool { return r.Holder.Kept })
	for _, r := range c.advance(lock) {
		if r.Granted {
			r.Holder.Broken = true
			r.expires = time.Now().Add(min(time.Until(r.expires), r.Lease))
			r.wake()
		}
	}
	return nil
}
