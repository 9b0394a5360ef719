package zklock

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
)

// entry is a ticket as anyone can read it from the server.
type entry struct {
	child
	note  note
	ours  bool // made by distlock, in any process
	stat  *zk.Stat
	holds bool
}

// Status implements [driver.Backend]. Of a holder in Java it knows only the mode
// and when it joined the queue.
func (b *Backend) Status(ctx context.Context, lock string) (driver.Status, error) {
	return inspect(ctx, b, func(conn *zk.Conn) (driver.Status, error) {
		entries, err := readEntries(conn, b.lockPath(lock))
		var status driver.Status
		for _, e := range entries {
			if status.Waiting += int(e.note.Followers); e.holds {
				status.Holders = append(status.Holders, e.holder())
			} else {
				status.Waiting++
			}
		}
		return status, err
	})
}

func (e entry) holder() driver.Holder {
	h := driver.Holder{
		Process: driver.Process{Host: e.note.Host, PID: e.note.PID},
		Mode:    driver.Mode(e.limit),
		Since:   time.UnixMilli(e.stat.Ctime + int64(e.note.WaitedMS)),
		Kept:    e.note.Kept,
		Broken:  e.note.Broken,
	}
	if e.ours {
		h.Token = e.stat.Czxid<<tokenShift + int64(e.note.Offset)
	}
	return h
}

// List implements [driver.Backend].
func (b *Backend) List(ctx context.Context, prefix string) ([]string, error) {
	return inspect(ctx, b, func(conn *zk.Conn) ([]string, error) {
		parents, _, err := conn.Children(b.rootPath())
		if err != nil {
			return nil, unlessMissing(err)
		}
		locks, errs := make([]string, len(parents)), make([]error, len(parents))
		pipeline(len(parents), func(i int) {
			lock, err := url.PathUnescape(parents[i])
			if err != nil || escape(lock) != parents[i] || !strings.HasPrefix(lock, prefix) {
				return
			}
			// An idle lock's parent lingers, and the root may have other children.
			children, err := listChildren(conn, b.lockPath(lock))
			if slices.ContainsFunc(children, child.isTicket) {
				locks[i] = lock
			}
			if !errors.Is(err, zk.ErrNoAuth) {
				errs[i] = err
			}
		})
		return slices.DeleteFunc(locks, func(lock string) bool { return lock == "" }), cmp.Or(errs...)
	})
}

// Break implements [driver.Backend]. A holder in Java is sent Curator's request
// to revoke, which it hears only if its mutex was made revocable.
func (b *Backend) Break(ctx context.Context, lock string) error {
	_, err := inspect(ctx, b, func(conn *zk.Conn) (struct{}, error) {
		parent := b.lockPath(lock)
		entries, err := readEntries(conn, parent)
		entries = slices.DeleteFunc(entries, func(e entry) bool { return !e.holds })
		errs := make([]error, len(entries))
		pipeline(len(entries), func(i int) { errs[i] = unlessMissing(entries[i].mark(conn, parent)) })
		return struct{}{}, cmp.Or(err, cmp.Or(errs...))
	})
	return err
}

func (e *entry) mark(conn *zk.Conn, parent string) error {
	path := parent + "/" + e.name
	for {
		var err error
		switch e.note.Broken = true; {
		case e.note.Kept:
			err = conn.Delete(path, e.stat.Version)
		case e.ours:
			_, err = conn.Set(path, e.note.encode(), e.stat.Version)
		default:
			_, err = conn.Set(path, []byte(revokeMark), e.stat.Version)
		}
		if !errors.Is(err, zk.ErrBadVersion) {
			return err
		}
		if err = e.read(conn, parent); err != nil {
			return err
		}
	}
}

func (e *entry) read(conn *zk.Conn, parent string) error {
	data, stat, err := conn.Get(parent + "/" + e.name)
	if err == nil {
		e.stat = stat
		e.note, e.ours = parseNote(data)
	}
	return err
}

// readEntries returns a lock's queue.
func readEntries(conn *zk.Conn, parent string) ([]entry, error) {
	children, err := listChildren(conn, parent)
	if err != nil {
		return nil, err
	}
	children = slices.DeleteFunc(children, func(c child) bool { return !c.isTicket() })
	entries, errs := make([]entry, len(children)), make([]error, len(children))
	pipeline(len(children), func(i int) {
		entries[i].child = children[i]
		errs[i] = unlessMissing(entries[i].read(conn, parent))
	})
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.stat == nil })
	capacity := driver.Unlimited
	for i := range entries {
		capacity = min(capacity, int(entries[i].limit))
		entries[i].holds = i < capacity
	}
	return entries, cmp.Or(errs...)
}

// inspect runs an operator's request, on a server that has caught up with the leader.
func inspect[T any](ctx context.Context, b *Backend, request func(*zk.Conn) (T, error)) (T, error) {
	var zero T
	b.mu.Lock()
	s, closed := b.current, b.closed
	b.unlock()
	if closed {
		return zero, driver.ErrClosed
	}
	if err := s.awaitStart(ctx); err != nil {
		return zero, err
	}
	return within(ctx, func() (T, error) {
		if _, err := s.conn.Sync("/"); err != nil {
			return zero, err
		}
		result, err := request(s.conn)
		if err != nil {
			return zero, explain(err)
		}
		return result, nil
	})
}

func unlessMissing(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
