package memlock_test

import (
	"testing"
	"time"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

func TestConformance(t *testing.T) {
	backendtest.Run(t, backendtest.Harness{
		NewStore: func(*testing.T) backendtest.Store {
			backend := memlock.New()
			return backendtest.Store{Open: func(time.Duration) (driver.Backend, error) { return backend, nil }}
		},
	})
}
