package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/internal/storeurl"
)

// patience is how long a store has to answer one request.
const patience = 5 * time.Second

type connector func(context.Context) (*store, error)

// store is a Locker and the Backend that it owns.
type store struct {
	*distlock.Locker
	backend *timedBackend
	// sessionBound says that the store keeps no lock for a process that has gone.
	sessionBound bool
}

func open(ctx context.Context, url string) (*store, error) {
	if strings.TrimSpace(url) == "" {
		return nil, errors.New("name the store with --url or " + urlVariable + ", as in redis://localhost:6379")
	}
	url, err := storeurl.WithPassword(url, os.Getenv(passwordVariable))
	if err != nil {
		return nil, err
	}
	u, err := storeurl.Parse(url)
	if err != nil {
		return nil, fmt.Errorf("bad URL: %w", err)
	}
	if u.Scheme == "mem" {
		return nil, errors.New("mem:// lives inside one process, so it would guard nothing: use Redis or ZooKeeper")
	}
	logger := slog.New(slog.NewTextHandler(stderr{}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	backend, err := backends.Open(ctx, url, backends.Logger(logger))
	switch {
	case errors.Is(err, backends.ErrBadURL):
		return nil, exitError{exitUsage, err}
	case err != nil:
		return nil, storeFault(err)
	}
	timed := &timedBackend{Backend: backend}
	return &store{distlock.New(timed, distlock.Logger(logger)), timed, strings.HasPrefix(u.Scheme, "zk")}, nil
}

// Close leaves the queue of an abandoned wait. What it fails to free expires.
func (s *store) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.Shutdown(ctx)
	_ = s.backend.Close()
}
