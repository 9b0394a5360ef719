package queue

import (
	"context"
	"sync"
)

// drain counts the Holds and tickets that Shutdown still waits for. Until then
// each shard counts its own, so that shards share no memory on the fast path. One
// count is needed from then on, since a holder may yet take a lock in any shard.
type drain struct {
	begin sync.Once
	done  chan struct{} // closed when active reaches zero, where it then stays

	mu     sync.Mutex
	active int
}

// add changes the count, unless it has reached zero. It reports whether it did.
func (d *drain) add(change int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.active == 0 {
		return false
	}
	d.active += change
	if d.active == 0 {
		close(d.done)
	}
	return true
}

// count counts Holds and tickets in or out. It reports false if the Table has drained.
func (s *shard) count(change int) bool {
	if s.draining {
		return s.table.drain.add(change)
	}
	s.active += change
	return true
}

// Shutdown turns away all callers but those who hold another lock already. It
// waits until every Hold has ended and every release has been answered once.
func (t *Table) Shutdown(ctx context.Context) error {
	t.drain.begin.Do(func() {
		t.drain.done = make(chan struct{})
		t.drain.active = 1 // keeps it above zero until every shard has added its count
		for i := range t.shards {
			t.shards[i].beginDrain()
		}
		t.drain.add(-1)
	})
	if err := await(ctx, t.drain.done); err != nil {
		return err
	}
	return await(ctx, t.warnings.written())
}

func (s *shard) beginDrain() {
	s.mu.Lock()
	defer s.unlock()
	s.draining = true
	s.table.drain.add(s.active)
	for _, l := range s.locks {
		for g := range l.groups.All() {
			for h := range g.waiters.All() {
				if !h.owner.IsNested() {
					g.refuse(h, ErrShutdown)
				}
			}
			g.settle()
		}
	}
}

// await prefers done, so that an ended context does not spoil finished work.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}
