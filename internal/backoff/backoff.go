// Package backoff spaces out retries. The root package may link only the
// standard library and xxhash, so no back-off library can serve it.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay returns the pause after the given number of failures in a row. It
// doubles from about 10 ms to at most 500 ms, and its upper half is random so
// that processes which failed together do not retry together.
func Delay(failures int) time.Duration {
	d := min(5*time.Millisecond<<min(failures, 7), 500*time.Millisecond)
	return d/2 + rand.N(d/2)
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
