package distlock

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/queue"
)

// These errors mean that the call's function did not run.
var (
	// ErrBusy says that others held the lock for the whole wait.
	ErrBusy = errors.New("distlock: lock is busy")
	// ErrUnavailable says that the store gave no usable answer, or that the
	// Locker is shut down.
	ErrUnavailable = errors.New("distlock: backend is unavailable")
	// ErrInvalidKey says that the key could not be made.
	ErrInvalidKey = errors.New("distlock: invalid key")
	// ErrDuplicate says that another call with Once has succeeded within its window.
	ErrDuplicate = errors.New("distlock: duplicate call")
)

// These errors are matched beside ErrUnavailable, when trying again will not help.
var (
	// ErrRefused says that the store turned the call down, as for a missing
	// permission. An operator has to mend it. A backend's Open fails with it too.
	ErrRefused = driver.ErrRefused
	// ErrShutdown says that the Locker is shut down, or that its Backend is closed.
	ErrShutdown = errors.New("distlock: the Locker is shut down")
)

// These errors are mistakes in the program. The call that made the mistake did
// not run its function, though an outer call that passes the error on did.
var (
	// ErrInvalidOption says that the options make no sense, or ask for what the
	// backend cannot give.
	ErrInvalidOption = errors.New("distlock: invalid option")
	// ErrUpgrade says that a nested call asked for more than its context holds,
	// as when a reader asks to write. Waiting would be a deadlock.
	ErrUpgrade = errors.New("distlock: cannot upgrade a held lock")
)

var (
	// ErrLost says that the function ran, and that the lock may not have covered
	// all of it. It is also the cause with which the function's context ends.
	ErrLost = errors.New("distlock: lock was lost")
	// ErrNotRecorded says that the function succeeded under Once, and that the store
	// has not confirmed it, so that a duplicate may not be refused. Do not call again.
	ErrNotRecorded = errors.New("distlock: success was not recorded")
	// ErrNotHeld says that the context given to Token or Check holds no such lock.
	ErrNotHeld = errors.New("distlock: lock is not held")
)

// describe makes an error of one kind. The cause is kept as text alone: a
// store's own time-out must not pass for the caller's.
func describe(kind error, lock string, cause error) error {
	return fmt.Errorf("%w: %.200q: %s", kind, lock, cause.Error())
}

// refusal turns the reason why a caller did not get a lock into its error.
func refusal(ctx context.Context, lock string, why error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(why, queue.ErrGathered):
		return why // WrapBatch does not pass it on
	case errors.Is(why, queue.ErrHeld), errors.Is(why, queue.ErrCrowded):
		return describe(ErrBusy, lock, why)
	case errors.Is(why, driver.ErrRecorded):
		return describe(ErrDuplicate, lock, why)
	case errors.Is(why, errors.ErrUnsupported):
		return fmt.Errorf("%w: %.200q: %w", ErrInvalidOption, lock, why)
	}
	return unavailable(lock, why)
}

// unavailable makes an ErrUnavailable, and marks one that will not pass.
func unavailable(lock string, why error) error {
	err := describe(ErrUnavailable, lock, why)
	switch {
	case errors.Is(why, queue.ErrShutdown), errors.Is(why, driver.ErrClosed):
		return lastingError{err, ErrShutdown}
	case errors.Is(why, ErrRefused):
		return lastingError{err, ErrRefused}
	}
	return err
}

// lastingError is an ErrUnavailable that also matches ErrRefused or ErrShutdown.
type lastingError struct{ err, kind error }

func (e lastingError) Error() string   { return e.err.Error() }
func (e lastingError) Unwrap() []error { return []error{e.err, e.kind} }

// refusals are the errors that tell a caller that its function did not run.
func refusals() []error { return []error{ErrBusy, ErrUnavailable, ErrInvalidKey, ErrDuplicate} }

// result combines the error of a function that ran with the loss of its lock.
func result(err, loss error) error {
	if err != nil && slices.ContainsFunc(refusals(), func(refusal error) bool { return errors.Is(err, refusal) }) {
		err = &NestedError{Refusal: err}
	}
	switch {
	case loss == nil || errors.Is(err, ErrLost):
		return err
	case err == nil:
		return loss
	}
	return fmt.Errorf("%w: %w", loss, err)
}

// NestedError says that a call's function ran, and returned the refusal of a call
// that it made itself. A caller who retried on that refusal would run the function
// twice. So a NestedError does not match ErrBusy, ErrUnavailable, ErrInvalidKey,
// ErrDuplicate, ErrRefused or ErrShutdown. It matches whatever else the function's
// error does.
type NestedError struct {
	// Refusal is the function's error as it was returned, and still matches them.
	Refusal error
}

// Error returns the text of the function's error.
func (e NestedError) Error() string { return e.Refusal.Error() }

// Is lets errors.Is see all of the function's error but the refusal.
func (e NestedError) Is(target error) bool {
	hidden := append(refusals(), ErrRefused, ErrShutdown)
	return !slices.Contains(hidden, target) && errors.Is(e.Refusal, target)
}

// As lets errors.As find the types in the function's error, and find e both as a
// NestedError and as a pointer to one.
func (e NestedError) As(target any) bool {
	if value, ok := target.(*NestedError); ok {
		*value = e
		return true
	}
	return errors.As(e.Refusal, target)
}
