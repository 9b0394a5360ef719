package distlock

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	case errors.Is(why, queue.ErrHeld), errors.Is(why, queue.ErrCrowded):
		return describe(ErrBusy, lock, why)
	case errors.Is(why, errors.ErrUnsupported):
		return fmt.Errorf("%w: %.200q: %w", ErrInvalidOption, lock, why)
	}
	return describe(ErrUnavailable, lock, why)
}

// refusals are the errors that invite a caller to try again, or to blame its input.
func refusals() []error { return []error{ErrBusy, ErrUnavailable, ErrInvalidKey} }

// result combines the error of a function that ran with the loss of its lock.
func result(err, loss error) error {
	if err != nil && slices.ContainsFunc(refusals(), func(refusal error) bool { return errors.Is(err, refusal) }) {
		err = nestedRefusalError{err}
	}
	switch {
	case loss == nil || errors.Is(err, ErrLost):
		return err
	case err == nil:
		return loss
	}
	return fmt.Errorf("%w: %w", loss, err)
}

// nestedRefusalError is a function's own error, which no longer claims that the
// function did not run. A caller who retried on that would run it twice.
type nestedRefusalError struct{ err error }

func (e nestedRefusalError) Error() string      { return e.err.Error() }
func (e nestedRefusalError) As(target any) bool { return errors.As(e.err, target) }

func (e nestedRefusalError) Is(target error) bool {
	return !slices.Contains(refusals(), target) && errors.Is(e.err, target)
}
