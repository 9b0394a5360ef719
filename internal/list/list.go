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
	front, back *Node[T]
	len         int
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
	if l.back == nil {
		return nil
	}
	return l.back.value
}

// Push appends value, using the unlinked node n.
func (l *List[T]) Push(n *Node[T], value *T) {
	*n = Node[T]{prev: l.back, value: value}
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
	l.len++
}

// PushFront is Push at the other end.
func (l *List[T]) PushFront(n *Node[T], value *T) {
	*n = Node[T]{next: l.front, value: value}
	if l.front == nil {
		l.back = n
	} else {
		l.front.prev = n
	}
	l.front = n
	l.len++
}

// Remove unlinks n, which must be in l.
func (l *List[T]) Remove(n *Node[T]) {
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = Node[T]{}
	l.len--
}

// All yields the values, oldest first. The loop may remove the current one.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.front; n != nil; {
			next := n.next
			if !yield(n.value) {
				return
			}
			n = next
		}
	}
}
