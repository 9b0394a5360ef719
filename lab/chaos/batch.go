package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/distlock/distlock"
)

// maxBatch is below the number of a worker's batching callers, so that it binds.
const (
	maxBatch        = 3
	batchingCallers = 6
)

// batchFunc is a function that WrapBatch guards. A call's result is the call itself.
type batchFunc = func(context.Context, *call) (*call, error)

// wrapBatch returns the batched way into the hot lock.
func (w *worker) wrapBatch(wait time.Duration) batchFunc {
	key := func(context.Context, *call) distlock.Key { return hotLock.key() }
	return distlock.WrapBatch(w.locks, key, runBatch, distlock.Wait(wait), distlock.MaxBatch(maxBatch))
}

// batchCallers fight the other callers, and older releases, for the hot lock.
func (w *worker) batchCallers() []caller {
	patient, hasty := w.wrapBatch(3*time.Second), w.wrapBatch(5*time.Millisecond)
	through := func(batch batchFunc) []caller {
		return []caller{{burst: 1, plan: func(rng *rand.Rand) plan { return planBatched(rng, batch) }}}
	}
	return slices.Concat(slices.Repeat(through(patient), batchingCallers), slices.Repeat(through(hasty), 2))
}

func planBatched(rng *rand.Rand, batch batchFunc) plan {
	p := briefPlan(rng, batched, 0, hotLock)
	p.enter = func(ctx context.Context, c *call) error {
		answer, err := batch(ctx, c)
		if err == nil && answer != c {
			c.records[0].breach = wrongResult
		}
		return err
	}
	return p
}

// runBatch has the first call hold the lock for all, as any holder does. The other
// calls' records show only which batch they were in.
func runBatch(ctx context.Context, calls []*call) ([]distlock.Result[*call], error) {
	first, began := calls[0], now()
	results := make([]distlock.Result[*call], len(calls))
	for i, c := range calls {
		c.records[0].batch = began
		c.records[0].runs++
		results[i].Value = c
	}
	first.section(ctx)
	for _, c := range calls {
		c.ran, c.sawLoss, c.panics = true, first.sawLoss, first.panics
	}
	if first.panics {
		panic(plannedPanic{})
	}
	return results, nil
}

// checkBatches holds each caller's outcome against what the batches did.
func checkBatches(h *history) (found []violation) {
	type id struct {
		worker int32
		began  moment
	}
	batches := map[id][]record{}
	for _, r := range h.records {
		if r.style != batched {
			continue
		}
		if fault := r.batchFault(); fault != "" {
			found = append(found, violation{honestBatches, fault, []record{r}})
		}
		if r.runs > 0 && r.outcome != unfinished {
			batches[id{r.worker, r.batch}] = append(batches[id{r.worker, r.batch}], r)
		}
	}
	for _, members := range batches {
		if len(members) > maxBatch {
			found = append(found, violation{honestBatches, fmt.Sprintf("it had %d callers", len(members)), members})
		}
		if slices.ContainsFunc(members, func(r record) bool { return r.outcome != members[0].outcome }) {
			found = append(found, violation{honestBatches, "its callers were told different outcomes", members})
		}
	}
	return found
}

// batchFault says what is wrong with a batched call, if anything.
func (r *record) batchFault() string {
	refused := r.outcome == busy || r.outcome == unavailable || r.outcome == canceled
	switch {
	case r.runs > 1:
		return fmt.Sprintf("a call ran %d times", r.runs)
	case r.outcome == unfinished, r.ended == 0:
		return "" // its worker was killed, or has noted a breach itself
	case refused && r.runs > 0:
		return "a call was refused, and ran"
	case !refused && r.runs == 0:
		return "a call was not refused, and did not run"
	case r.batch > r.ended:
		return "a call ran after it had returned"
	}
	return ""
}
