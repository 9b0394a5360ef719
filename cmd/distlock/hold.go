package main

import (
	"context"

	"github.com/distlock/distlock"
)

// hold is a call of Do that stays inside until it is ended. Acquire would not do, since
// Once has to be told how the command went.
type hold struct {
	ctx     context.Context // the holder's
	outcome chan error      // what Do's function returns
	done    chan error      // what Do returns
}

func (s *store) hold(ctx context.Context, key distlock.Key, opts []distlock.Option) (*hold, error) {
	h := &hold{outcome: make(chan error), done: make(chan error)}
	entered := make(chan struct{})
	go func() {
		h.done <- s.Do(ctx, key, func(held context.Context) error {
			h.ctx = held
			close(entered)
			return <-h.outcome
		}, opts...)
	}()
	select {
	case <-entered:
		return h, nil
	case err := <-h.done:
		return nil, err
	}
}

// end releases the lock, and returns Do's error.
func (h *hold) end(outcome error) error {
	h.outcome <- outcome
	return <-h.done
}
