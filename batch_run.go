package distlock

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/distlock/distlock/internal/queue"
)

// ErrResultCount says that a batch's function ran, and did not return one Result
// for each argument. It is a mistake in the program.
var ErrResultCount = errors.New("distlock: a batch needs one Result for each argument")

var errUnfinished = errors.New("distlock: the batch's goroutine ended before its function returned")

// BatchPanic is the value with which each caller in a batch panics, if the batch's
// function did.
type BatchPanic struct { //nolint:errname // it is raised, and never returned
	Value any    // what the function panicked with
	Stack []byte // where it did
}

// Error returns the first panic's value and stack.
func (p *BatchPanic) Error() string {
	return fmt.Sprintf("distlock: a batch panicked: %v\n\n%s", p.Value, p.Stack)
}

// Unwrap returns Value if that is an error.
func (p *BatchPanic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}

// batch is the callers who share one hold. The first of them writes its fields, and
// the others read the outcome once done is closed.
type batch[A, R any] struct {
	lock    *Lock
	members []*member[A, R]
	only    [1]*member[A, R] // saves a lone caller an allocation
	left    atomic.Int64     // members whose contexts have ended
	done    chan struct{}    // nil if nobody follows the first member

	err, loss error
	panicked  *BatchPanic
}

func newBatch[A, R any](first *member[A, R], lock *Lock) *batch[A, R] {
	b := &first.own
	b.lock, b.err = lock, errUnfinished
	b.members, first.batch = append(b.only[:0], first), b
	return b
}

// admit adds a waiter to b, if it is a caller of the same function with the same key.
func (b *batch[A, R]) admit(waiter queue.Owner) bool {
	first := b.members[0]
	m, ok := waiter.(*member[A, R])
	if !ok || m.batcher != first.batcher || m.names != first.names {
		return false
	}
	select {
	case <-m.left: // it has yet to wake and leave the queue
		return false
	default:
	}
	if b.done == nil {
		b.done = make(chan struct{})
	}
	b.members, m.batch = append(b.members, m), b
	return true
}

// noteLeft ends the function's context once every member's has ended.
func (b *batch[A, R]) noteLeft(why error) {
	if b.left.Add(1) == int64(len(b.members)) {
		b.lock.cancel(why)
	}
}

// run calls the function, and hands out its Results while the lock is still held:
// the next batch may reuse their slice.
func (b *batch[A, R]) run() {
	defer func() {
		if value := recover(); value != nil {
			b.panicked = &BatchPanic{Value: value, Stack: debug.Stack()}
		}
	}()
	args := slices.Grow(b.members[0].arg[:], len(b.members)-1)
	for _, m := range b.members[1:] {
		args = append(args, m.arg[0])
	}
	var results []Result[R]
	results, b.err = b.members[0].batcher.fn(b.lock.Context(), args)
	if b.err == nil && len(results) != len(args) {
		b.err = fmt.Errorf("%w: the function was given %d and returned %d", ErrResultCount, len(args), len(results))
	}
	if b.err == nil {
		for i, m := range b.members {
			m.result = results[i]
		}
	}
}

// finish releases the lock, and only then lets the other members return.
func (b *batch[A, R]) finish() {
	b.loss = b.lock.Release()
	if b.done != nil {
		close(b.done)
	}
}
