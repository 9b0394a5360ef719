package etcdlock

import (
	"context"
	"net/url"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// inspect returns the tickets under prefix as a burial would leave them, since there
// may be no Backend running to do that.
func (m *member) inspect(ctx context.Context, prefix string) ([]entry, error) {
	sessions, replies, err := m.readSessions(ctx, getAll(prefix))
	if err != nil {
		return nil, err
	}
	stored, err := m.current(ctx, replies[0])
	var tickets []entry
	for _, t := range stored {
		isAlive, hasOwner := sessions[ownerOf(t.key)]
		t.isKept, t.isOwnerless = t.timer != 0 || !isAlive, !hasOwner
		awaitsBurial := t.timer == 0 && hasOwner && !isAlive
		if !awaitsBurial || t.rest() > 0 && !t.broken {
			tickets = append(tickets, t)
		}
	}
	return tickets, err
}

// Queue implements engine.Inspector.
func (m *member) Queue(ctx context.Context, lock string) (entries []engine.Entry, _ error) {
	queue, err := m.inspect(ctx, m.queue(lock))
	holders := admitted(queue)
	for i, t := range queue {
		entries = append(entries, engine.Entry{Followers: t.Followers, Granted: i < holders, Caller: t.Caller, Holder: driver.Holder{
			Process: driver.Process{Host: t.Host, PID: t.PID}, Mode: driver.Mode(t.Limit),
			Token: t.token(), Since: time.UnixMilli(t.Since), Kept: t.isKept, Broken: t.broken,
		}})
	}
	return entries, err
}

// Locks implements engine.Inspector.
func (m *member) Locks(ctx context.Context, prefix string) (locks []string, _ error) {
	tickets, err := m.inspect(ctx, m.locks(prefix))
	for _, t := range tickets {
		escaped, _, _ := strings.Cut(t.key[len(m.locks("")):], "/")
		if lock, err := url.PathUnescape(escaped); err == nil {
			locks = append(locks, lock)
		}
	}
	return locks, err
}

// Break implements engine.Inspector.
func (m *member) Break(ctx context.Context, lock string) error {
	// First, since a holder that is told may at once record its success.
	if _, err := m.kv.Delete(ctx, m.records(lock), clientv3.WithPrefix()); err != nil {
		return err
	}
	queue, err := m.inspect(ctx, m.queue(lock))
	if err != nil || len(queue) == 0 {
		return err
	}
	err = m.doForEach(ctx, queue[:admitted(queue)], func(t *entry) (clientv3.Op, error) {
		if t.isOwnerless {
			return when(createdAt(t.key, t.created), remove(t.key)), nil
		}
		notKept := clientv3.Compare(clientv3.LeaseValue(t.key), "=", clientv3.NoLease)
		return when(createdAt(t.key, t.created), when(notKept, clientv3.OpPut(t.key+brokenMark, ""), remove(t.key))), nil
	})
	if err == nil {
		_, err = m.kv.Put(ctx, m.lastBroken(), lock)
	}
	return err
}
