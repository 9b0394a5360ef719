// Package list is a doubly linked list whose nodes live inside their values.
// Unlike container/list it never allocates, which the lock's fast path needs.
package list

import "iter"

// Node is a place in at most one List.
type Node[T any] struct {
	prev, next *Node[T]
	value      *T
}

// Linked reports whether n is in a list.
func (n *Node[T]) Linked() bool { return n.value != nil }

// List is a FIFO queue with removal from any place. The zero List is empty.
type List[T any] struct {
	front *Node[T] // the nodes form a ring, so the back is just before it
	len   int
}

// Len returns the number of values.
func (l *List[T]) Len() int { return l.len }

// Front returns the oldest value, or nil.
func (l *List[T]) Front() *T {
	if l.front == nil {
		return nil
	}
	return l.front.value
}

// Back returns the newest value, or nil.
func (l *List[T]) Back() *T {
	if l.front == nil {
		return nil
	}
	return l.front.prev.value
}

// Push appends value, using the unlinked node n.
func (l *List[T]) Push(n *Node[T], value *T) {
	if l.front == nil {
		l.front, n.prev = n, n
	}
	*n = Node[T]{prev: l.front.prev, next: l.front, value: value}
	n.prev.next, n.next.prev = n, n
	l.len++
}

// PushFront is Push at the other end.
func (l *List[T]) PushFront(n *Node[T], value *T) {
	l.Push(n, value)
	l.front = n
}

// Remove unlinks n, which must be in l.
func (l *List[T]) Remove(n *Node[T]) {
	n.prev.next, n.next.prev = n.next, n.prev
	l.len--
	if l.len == 0 {
		l.front = nil
	} else if l.front == n {
		l.front = n.next
	}
	*n = Node[T]{}
}

// All yields the values, oldest first. The loop may remove the current one.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.front; n != nil; {
			next := n.next
			if next == l.front {
				next = nil
			}
			if !yield(n.value) {
				return
			}
			n = next
		}
	}
}
