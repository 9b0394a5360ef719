// Package blocking gives a context to the calls of a client that takes none, or
// that ignores it in the middle of I/O.
package blocking

import "context"

// Within returns call's result, or ctx's error if that ends first. The call then
// runs on, so something else has to end it, such as a time-out or a closed connection.
func Within[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
