package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestCheckerJudgesBatches(t *testing.T) {
	member := func(how outcome, runs uint8, batch int64) record {
		return record{style: batched, outcome: how, runs: runs, batch: ms(batch), asked: ms(1), ended: ms(5)}
	}
	served := member(released, 1, 2)
	for name, tc := range map[string]struct {
		records []record
		bad     bool
	}{
		"a full batch, and a refusal": {append(slices.Repeat([]record{served}, maxBatch), member(busy, 0, 0)), false},
		"two batches that differ":     {[]record{served, member(panicked, 1, 3)}, false},
		"killed before its answer":    {[]record{served, member(unfinished, 1, 2)}, false},
		"an overfull batch":           {slices.Repeat([]record{served}, maxBatch+1), true},
		"one batch, two outcomes":     {[]record{served, member(panicked, 1, 2)}, true},
		"refused, and ran":            {[]record{member(canceled, 1, 2)}, true},
		"served, and did not run":     {[]record{member(released, 0, 0)}, true},
		"ran twice":                   {[]record{member(released, 2, 2)}, true},
		"ran after its return":        {[]record{member(released, 1, 6)}, true},
	} {
		if got := broken(&history{records: tc.records}); slices.Contains(got, honestBatches) != tc.bad {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestABrokenBatcherIsCaught(t *testing.T) {
	for name, tc := range map[string]struct {
		batcher func(ctx context.Context, c *call, sound batchFunc) (*call, error)
		want    []property
	}{
		"a sound one": {func(ctx context.Context, c *call, sound batchFunc) (*call, error) { return sound(ctx, c) }, nil},
		"it tries again": {func(ctx context.Context, c *call, sound batchFunc) (*call, error) {
			_, _ = sound(ctx, c)
			return sound(ctx, c)
		}, []property{honestBatches}},
		"it reports a time-out after the run": {func(ctx context.Context, c *call, sound batchFunc) (*call, error) {
			_, err := sound(ctx, c)
			return nil, errors.Join(err, context.DeadlineExceeded)
		}, []property{truthfulness}},
		"it drops a call": {func(_ context.Context, c *call, _ batchFunc) (*call, error) { return c, nil }, []property{truthfulness}},
		"it mixes results up": {func(ctx context.Context, c *call, sound batchFunc) (*call, error) {
			_, err := sound(ctx, c)
			return new(call), err
		}, []property{truthfulness}},
	} {
		w := &worker{locks: distlock.New(memlock.New()), journal: mapTemporary[journal](t), register: mapTemporary[register](t)}
		sound, rng := w.wrapBatch(time.Second), rand.New(rand.NewPCG(1, 0))
		for range 20 {
			w.call(t.Context(), planBatched(rng, func(ctx context.Context, c *call) (*call, error) { return tc.batcher(ctx, c, sound) }), nil)
		}
		if got := broken(&history{records: w.journal.written(), cells: w.register.snapshot()}); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func mapTemporary[T any](t *testing.T) *T {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mapped")
	value, err := mapFile[T](path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = discardFile(value, path) })
	return value
}
