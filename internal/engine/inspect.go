package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/distlock/distlock/backends/driver"
)

// Inspector is what an operator can ask of a store. Its calls block.
type Inspector interface {
	// Queue returns the tickets of a lock that have not expired, in any order.
	Queue(ctx context.Context, lock string) ([]Entry, error)

	// Locks is driver.Backend's List. A record alone does not put a lock in use.
	Locks(ctx context.Context, prefix string) ([]string, error)

	// Break removes the lock's record and its kept tickets. It marks the other granted
	// ones as broken, lets each last no longer than its Lease, and wakes it.
	Break(ctx context.Context, lock string) error
}

// Entry is a ticket as the store has it.
type Entry struct {
	Followers int32
	Granted   bool
	Holder    driver.Holder // if it is granted; the Engine fills in its Caller
	Caller    string        // the last that an Op gave, as it was stored
}

// Status implements driver.Backend.
func (e *Engine) Status(ctx context.Context, lock string) (driver.Status, error) {
	if e.isClosed() {
		return driver.Status{}, driver.ErrClosed
	}
	entries, err := e.transport.Queue(ctx, lock)
	if err != nil {
		return driver.Status{}, err
	}
	return summarize(entries), nil
}

func summarize(entries []Entry) (status driver.Status) {
	for _, entry := range entries {
		if !entry.Holder.Kept { // a kept ticket's caller has returned
			entry.Holder.Caller = driver.DecodeCaller(entry.Caller)
		}
		if entry.Granted {
			status.Holders = append(status.Holders, entry.Holder)
		} else {
			status.Waiting++
		}
		if !entry.Holder.Kept { // those who waited behind a kept ticket have a new one
			status.Waiting += int(entry.Followers)
		}
	}
	slices.SortFunc(status.Holders, func(a, b driver.Holder) int { return cmp.Compare(a.Token, b.Token) })
	return status
}

// List implements driver.Backend.
func (e *Engine) List(ctx context.Context, prefix string) ([]string, error) {
	if e.isClosed() {
		return nil, driver.ErrClosed
	}
	return e.transport.Locks(ctx, prefix)
}

// Break implements driver.Backend.
func (e *Engine) Break(ctx context.Context, lock string) error {
	if e.isClosed() {
		return driver.ErrClosed
	}
	return e.transport.Break(ctx, lock)
}

// The batcher's Inspector is the Conn of the link that is up.

func (b *batcher) Queue(ctx context.Context, lock string) (entries []Entry, _ error) {
	err := b.lookout.use(ctx, func(ctx context.Context, r *report) (err error) {
		entries, err = r.link.conn.Queue(ctx, lock)
		return err
	})
	return entries, err
}

func (b *batcher) Locks(ctx context.Context, prefix string) (locks []string, _ error) {
	err := b.lookout.use(ctx, func(ctx context.Context, r *report) (err error) {
		locks, err = r.link.conn.Locks(ctx, prefix)
		return err
	})
	return locks, err
}

func (b *batcher) Break(ctx context.Context, lock string) error {
	return b.lookout.use(ctx, func(ctx context.Context, r *report) error { return r.link.conn.Break(ctx, lock) })
}

func (e *Engine) isClosed() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.closed
}
