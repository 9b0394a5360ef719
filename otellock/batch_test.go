package otellock_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"

	"github.com/distlock/distlock"
)

func TestEachCallerOfABatchIsReportedWithItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx, key := newRig(t), t.Context(), stock.Key(1)
		call := distlock.WrapBatch(r.Locker, func(context.Context, int) distlock.Key { return key },
			func(_ context.Context, args []int) ([]distlock.Result[int], error) {
				return make([]distlock.Result[int], len(args)), nil
			})
		lock, _ := r.Acquire(ctx, key)
		for arg := range 3 {
			go func() { _, _ = call(ctx, arg) }()
		}
		synctest.Wait()
		_ = lock.Release()
		synctest.Wait()
		r.expect(map[string]string{"batch.size stock": "3/9", "calls released stock": "4", "holders stock": "0", "waiters stock": "0"})
		var batched int
		for _, span := range r.spans.Ended() {
			if slices.Contains(span.Attributes(), attribute.Int("distlock.batch.size", 3)) {
				batched++
			}
		}
		if batched != 3 {
			t.Errorf("%d spans have the batch's size, want 3", batched)
		}
	})
}
