// Package fault is what the adapters share: it sorts a Locker's errors by what a
// client should be told, and logs those whose text is kept from clients.
package fault

import (
	"context"
	"errors"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
	"github.com/distlock/distlock/keyfunc"
)

// Kind is a class of errors with one answer. Clients see its text as a code.
type Kind string

// The handler did not run.
const (
	InvalidKey   Kind = "invalid_key"
	Busy         Kind = "busy"
	Duplicate    Kind = "duplicate"
	Unavailable  Kind = "unavailable"
	ShuttingDown Kind = "shutting_down"
	Refused      Kind = "refused"
	Canceled     Kind = "canceled"
	Mistake      Kind = "internal"
)

// The handler ran.
const (
	Lost              Kind = "lost"
	NestedBusy        Kind = "nested_busy"
	NestedDuplicate   Kind = "nested_duplicate"
	NotRecorded       Kind = "not_recorded"
	NestedUnavailable Kind = "nested_unavailable"
)

// Other is the Kind of any error that has none of the rest.
const Other Kind = ""

// KindOf returns err's Kind. Of several that it matches, the first here counts.
func KindOf(err error) Kind {
	switch nested, isNested := errors.AsType[*distlock.NestedError](err); {
	case errors.Is(err, distlock.ErrNotRecorded):
		return NotRecorded
	case errors.Is(err, distlock.ErrLost):
		return Lost
	case errors.Is(err, distlock.ErrInvalidOption), errors.Is(err, distlock.ErrUpgrade), errors.Is(err, keyfunc.ErrMiswired),
		errors.Is(err, keyenc.ErrPanicked):
		return Mistake
	case isNested:
		return KindOf(nested.Refusal).nested()
	case errors.Is(err, distlock.ErrInvalidKey):
		return InvalidKey
	case errors.Is(err, distlock.ErrBusy):
		return Busy
	case errors.Is(err, distlock.ErrDuplicate):
		return Duplicate
	case errors.Is(err, distlock.ErrRefused):
		return Refused
	case errors.Is(err, distlock.ErrShutdown):
		return ShuttingDown
	case errors.Is(err, distlock.ErrUnavailable):
		return Unavailable
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return Canceled
	}
	return Other
}

// IsLocks reports whether k is an outcome that only a lock can have. The end of a context is not.
func (k Kind) IsLocks() bool { return k != Other && k != Canceled }

// RanNothing reports whether k claims that the handler did not run, through no fault of the request's.
func (k Kind) RanNothing() bool {
	return k == Busy || k == Duplicate || k == Unavailable || k == ShuttingDown || k == Refused
}

// nested returns what k becomes when a handler that has begun meets it. An invalid
// key may then be the handler's own doing, so it is not blamed on the client.
func (k Kind) nested() Kind {
	switch k {
	case Busy, NestedBusy:
		return NestedBusy
	case Duplicate, NestedDuplicate:
		return NestedDuplicate
	case Unavailable, ShuttingDown, Refused, NestedUnavailable:
		return NestedUnavailable
	default:
		return Other
	}
}
