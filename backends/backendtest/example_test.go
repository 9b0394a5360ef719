package backendtest_test

import (
	"testing"
	"time"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

func ExampleRun() {
	// This is the body of a Test function in the backend's own package.
	_ = func(t *testing.T) {
		backendtest.Run(t, backendtest.Harness{
			NewStore: func(*testing.T) backendtest.Store {
				backend := memlock.New()
				return backendtest.Store{
					Open: func(time.Duration) (driver.Backend, error) { return backend, nil },
				}
			},
		})
	}
}
