package memlock

import "time"

// record is a success that Once remembers.
type record struct {
	until time.Time
	timer *time.Timer // frees its memory
}

// The Backend's mutex is held for each of these.

func (b *Backend) hasRecord(lock string) bool {
	r := b.records[lock]
	return r != nil && time.Now().Before(r.until)
}

func (b *Backend) remember(lock string, window time.Duration) {
	r := &record{until: time.Now().Add(window)}
	if old := b.records[lock]; old != nil && old.until.After(r.until) {
		return
	}
	b.forget(lock)
	b.records[lock] = r
	r.timer = time.AfterFunc(window, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.records[lock] == r {
			b.forget(lock)
		}
	})
}

func (b *Backend) forget(lock string) {
	if r := b.records[lock]; r != nil {
		r.timer.Stop()
		delete(b.records, lock)
	}
}
