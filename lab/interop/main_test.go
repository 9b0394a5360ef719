//go:build interop

// Package interop_test shares locks with the real Redisson and Curator. It needs
// Maven and JDK 17 or later: run it with "make interop".
package interop_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/internal/eventually"
)

const (
	// patience bounds whatever must happen, on a machine that may be very busy.
	patience = time.Minute
	// longLease outlasts every test, so a waiter that is not woken never enters.
	longLease = time.Hour
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "hold" {
		log.Fatal(holdUntilKilled(os.Args[2], os.Args[3]))
	}
	if err := buildJava(); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}

// holdUntilKilled is the test binary's other role: a Go service that can be killed.
func holdUntilKilled(url, name string) error {
	ctx := context.Background()
	backend, err := backends.Open(ctx, url)
	if err != nil {
		return err
	}
	return distlock.New(backend).Do(ctx, distlock.Name(name), func(context.Context) error {
		fmt.Println("holding")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}, distlock.Wait(patience))
}

// service is a Go service in the test's own process.
type service struct{ *distlock.Locker }

func open(t *testing.T, url string) service {
	t.Helper()
	backend, err := backends.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = backend.Close() })
	return service{distlock.New(backend, distlock.DefaultWait(patience))}
}

func (s service) hold(t *testing.T, name string, opts ...distlock.Option) *distlock.Lock {
	t.Helper()
	lock, err := s.Acquire(t.Context(), distlock.Name(name), opts...)
	must(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

func (s service) enter(name string, opts ...distlock.Option) error {
	return s.Do(context.Background(), distlock.Name(name), func(context.Context) error { return nil }, opts...)
}

// startWaiting calls enter in the background.
func (s service) startWaiting(name string, opts ...distlock.Option) <-chan error {
	entered := make(chan error, 1)
	go func() { entered <- s.enter(name, opts...) }()
	return entered
}

func (s service) wantBusy(t *testing.T, name string, opts ...distlock.Option) {
	t.Helper()
	wantError(t, s.answer(t, name, opts...), distlock.ErrBusy, "")
}

// answer makes one attempt that the server answers. Wait(0) gives a stalled
// machine only a second.
func (s service) answer(t *testing.T, name string, opts ...distlock.Option) (err error) {
	t.Helper()
	eventually.True(t, "the server answers", func() bool {
		err = s.enter(name, append(opts, distlock.Wait(0))...)
		return !errors.Is(err, distlock.ErrUnavailable)
	})
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q with %q", err, kind, text)
	}
}
