package distlock

import (
	"fmt"
	"sort"
	"strconv"
	"sync"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/queue"
)

// A call whose context holds a key does not go to the store for it. It pins the
// outer Lock, so that the key stays held, and takes a gate: an in-memory lock
// that belongs to that outer Lock and key. Goroutines that share a context thus
// exclude each other by the same rule as processes do, at every depth.

// nested is the Locks that pin an outer Lock, whose mutex guards it.
type nested struct {
	gate    uint64
	locks   map[*Lock]struct{}
	calls   int // those of locks that a function's return will end
	changed sync.Cond
	awaited bool // Release has seen calls return, so the last of locks frees it
}

// reenter finds the outer Lock, if any, of each of k's parts.
func (k *Lock) reenter() error {
	if k.parent == nil {
		return nil
	}
	for i := range k.parts {
		p := &k.parts[i]
		for outer := k.parent; outer != nil && p.outer == nil; outer = outer.parent {
			if outer.locker == k.locker && outer.part(p.name) != nil && outer.pin(k) {
				p.outer = outer
			}
		}
		if p.outer == nil {
			continue
		}
		if held := p.outer.part(p.name).limit; p.limit < held {
			why := fmt.Errorf("the context holds it as %v, and the call asks for %v", Mode(held), Mode(p.limit))
			return describe(ErrUpgrade, p.name, why)
		}
	}
	return nil
}

// part returns k's part with this name, or nil. It reads nothing but names,
// since the rest of a part changes under another mutex.
func (k *Lock) part(name string) *part {
	i := sort.Search(len(k.parts), func(i int) bool { return k.parts[i].name >= name })
	if i == len(k.parts) || k.parts[i].name != name {
		return nil
	}
	return &k.parts[i]
}

// stored returns the part that holds p's lock in the store.
func (p *part) stored() *part {
	for p.outer != nil {
		p = p.outer.part(p.name)
	}
	return p
}

// checkOuter is check, for the parts that k re-entered.
func (k *Lock) checkOuter() {
	for i := range k.parts {
		if p := &k.parts[i]; p.outer != nil {
			p.stored().Check()
		}
	}
}

// gate returns the name and mode of the in-memory lock for a re-entering part.
func (p *part) gate() (string, queue.Mode) {
	limit := p.limit
	if p.outer.part(p.name).limit > 1 && limit != driver.Unlimited {
		limit = 1 // one permit of a semaphore covers one nested call at a time
	}
	return strconv.FormatUint(p.outer.nested.gate, 36) + ":" + p.name, queue.Mode{Limit: limit}
}

// pin keeps k's parts held for inner. It reports false if k no longer grants any.
func (k *Lock) pin(inner *Lock) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loss != nil || k.closed && !k.isPinnedAbove(inner) {
		return false
	}
	if k.nested == nil {
		k.nested = &nested{gate: k.locker.lastGate.Add(1), locks: map[*Lock]struct{}{}}
		k.nested.changed.L = &k.mu
	}
	if _, pinned := k.nested.locks[inner]; !pinned && !inner.handle {
		k.nested.calls++
	}
	k.nested.locks[inner] = struct{}{}
	return true
}

// isPinnedAbove reports whether inner is called from within a Lock that pins k.
// Such a call must still re-enter: in the store it would wait for its own caller.
func (k *Lock) isPinnedAbove(inner *Lock) bool {
	for above := inner.parent; above != k && k.nested != nil; above = above.parent {
		if _, pinned := k.nested.locks[above]; pinned {
			return true
		}
	}
	return false
}

// unpin lets go of every Lock that k re-entered.
func (k *Lock) unpin() {
	for i := range k.parts {
		if outer := k.parts[i].outer; outer != nil && outer.forget(k) {
			outer.free()
		}
	}
}

// forget reports whether inner was the last thing that kept k from being freed.
func (k *Lock) forget(inner *Lock) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, pinned := k.nested.locks[inner]; !pinned {
		return false
	}
	delete(k.nested.locks, inner)
	if !inner.handle {
		k.nested.calls--
		k.nested.changed.Signal()
	}
	return k.nested.awaited && len(k.nested.locks) == 0
}

// awaitNested waits for nested calls to return, and reports whether k can be
// freed. Nested Acquires are not awaited: their goroutine may be this one.
func (k *Lock) awaitNested() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.nested.calls > 0 {
		k.nested.changed.Wait()
	}
	k.nested.awaited = true
	return len(k.nested.locks) == 0
}
