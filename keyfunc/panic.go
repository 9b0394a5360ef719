package keyfunc

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
)

// PanicError is why a key is invalid when its selector panicked. It matches
// [ErrMiswired]. Its text is fixed, since an invalid key's reason may be shown to
// a client: the fields are for the log.
type PanicError struct {
	Value any    // what the selector panicked with
	Stack []byte // where it did, or where the key was asked for if a value's method did
}

func (*PanicError) Error() string { return ErrMiswired.Error() + ": it panicked" }
func (*PanicError) Unwrap() error { return ErrMiswired }

// Recover returns key, with a panic turned into an invalid key whose reason is a
// [*PanicError]. A selector runs before the handler has checked its input, and a
// part that a client left out must not bring a server down.
//
// [Of], [Each] and the HTTP and gRPC guards already do this. It is for a
// hand-written key elsewhere.
func Recover[T any](key distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	mustHaveKeys("Recover", key)
	return func(ctx context.Context, input T) (selected distlock.Key) {
		defer func() {
			switch value := recover(); value {
			case nil:
			case http.ErrAbortHandler: // deliberate, and the server's to handle
				panic(value)
			default:
				selected = distlock.InvalidKey(&PanicError{Value: value, Stack: debug.Stack()})
			}
		}()
		selected = key(ctx, input)
		// Scope.Key has recovered from a panic in a value's method, and quotes it.
		if err := selected.Err(); errors.Is(err, keyenc.ErrPanicked) {
			return distlock.InvalidKey(&PanicError{Value: err, Stack: debug.Stack()})
		}
		return selected
	}
}
