package main

import "sync/atomic"

// register is the resource that the locks protect: a counter for each, in a file
// that all workers map, so that no fault in the store touches it. It refuses a
// token lower than the highest it has seen. Reads count as seen, or a stale write
// could land between a new holder's read and write.
//
// A worker may be killed or paused anywhere, so there is no mutex. Each change
// makes a new version of a cell, and swaps its index in.
type register struct {
	current  [lockCount]atomic.Int64
	last     atomic.Int64
	versions [1 << 28]cell
}

// cell is one counter. Holders add one by reading and then writing, so value falls
// behind writes for good if an update is lost.
type cell struct{ fence, value, writes int64 }

func (r *register) read(lock lockID, token int64) (value int64, ok bool) {
	ok = r.change(lock, token, func(c *cell) { value = c.value })
	return value, ok
}

func (r *register) write(lock lockID, token, value int64) (ok bool) {
	return r.change(lock, token, func(c *cell) { c.value, c.writes = value, c.writes+1 })
}

func (r *register) change(lock lockID, token int64, edit func(*cell)) bool {
	for next := r.last.Add(1); ; {
		old := r.current[lock].Load()
		c := &r.versions[next]
		if *c = r.versions[old]; token < c.fence {
			return false
		}
		c.fence = token
		if edit(c); r.current[lock].CompareAndSwap(old, next) {
			return true
		}
	}
}

func (r *register) snapshot() (cells [lockCount]cell) {
	for lock := range cells {
		cells[lock] = r.versions[r.current[lock].Load()]
	}
	return cells
}
