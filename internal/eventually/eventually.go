// Package eventually lets a test wait for a condition, where a sleep would be too
// short on a busy machine and too long on an idle one.
package eventually

import (
	"testing"
	"time"
)

const (
	patience = time.Minute
	pause    = 5 * time.Millisecond
)

// True returns once holds does. After a minute it stops the test, saying what
// never happened.
func True(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}
