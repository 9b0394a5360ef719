package distlock_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

func TestUncontendedDoAllocatesAtMostEightTimes(t *testing.T) {
	locks, id := newLocker(memlock.New()), 1000
	if allocs := testing.AllocsPerRun(1000, func() {
		id++
		wantErr(t, locks.Do(context.Background(), Stock.Key(id), nothing), nil)
	}); allocs > 8 {
		t.Errorf("got %v allocations", allocs)
	}
}

func measure(b *testing.B, name string, call func(ctx context.Context, id int) error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for id := 1000; b.Loop(); id++ {
			if err := call(context.Background(), id); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkEntryPoints(b *testing.B) {
	locks := newLocker(memlock.New())
	wrapped, reflected := distlock.Wrap(locks, byID, double), distlock.WrapArgs(locks, keyfunc.Args(Stock, 0), double)
	batched := distlock.WrapBatch(locks, byID, serveAll)
	measure(b, "Do", func(ctx context.Context, id int) error { return locks.Do(ctx, Stock.Key(id), nothing) })
	measure(b, "DoLiteral", func(ctx context.Context, id int) error {
		return locks.Do(ctx, Stock.Key(id), func(context.Context) error { return nil })
	})
	measure(b, "Wrap", func(ctx context.Context, id int) error { _, err := wrapped(ctx, id); return err })
	measure(b, "WrapBatch", func(ctx context.Context, id int) error { _, err := batched(ctx, id); return err })
	measure(b, "Lead", func(ctx context.Context, id int) error { return locks.Lead(ctx, Stock.Key(id), nothing) })
	measure(b, "WrapArgs", func(ctx context.Context, id int) error { _, err := reflected(ctx, id); return err })
	outer, err := locks.Acquire(context.Background(), product)
	if err != nil {
		b.Fatal(err)
	}
	measure(b, "Reentry", func(context.Context, int) error { return locks.Do(outer.Context(), product, nothing) })
}

// serveAll yields, so that other callers queue up meanwhile.
func serveAll(_ context.Context, ids []int) ([]distlock.Result[int], error) {
	runtime.Gosched()
	return make([]distlock.Result[int], len(ids)), nil
}

// BenchmarkBatches has callers wait for one lock. Where each has another lock beside
// it, no two can share a batch, which is the worst case for choosing one.
func BenchmarkBatches(b *testing.B) {
	for name, key := range map[string]distlock.KeyFunc[int]{
		"EqualKeys": always(product),
		"UnequalSets": func(_ context.Context, id int) distlock.Key {
			return distlock.All(distlock.Name("shop"), Stock.Key(id))
		},
	} {
		for _, callersPerCPU := range []int{100, 1000} {
			b.Run(fmt.Sprint(name, "/callersPerCPU=", callersPerCPU), func(b *testing.B) {
				buy := distlock.WrapBatch(newLocker(memlock.New()), key, serveAll, distlock.Wait(time.Minute))
				var callers atomic.Int32
				b.ReportAllocs()
				b.SetParallelism(callersPerCPU)
				b.RunParallel(func(pb *testing.PB) {
					for id := int(callers.Add(1)); pb.Next(); {
						if _, err := buy(context.Background(), id); err != nil {
							b.Error(err)
						}
					}
				})
			})
		}
	}
}

func BenchmarkModes(b *testing.B) {
	for _, mode := range []struct {
		name   string
		option distlock.Option
	}{
		{"Exclusive", distlock.Wait(time.Minute)},
		{"Fair", distlock.Fair()},
		{"Shared", distlock.Shared()},
		{"MaxHolders", distlock.MaxHolders(8)},
		{"Lease", distlock.Lease(time.Minute)},
	} {
		for _, callersPerCPU := range []int{1, 1000} {
			b.Run(fmt.Sprint(mode.name, "/callersPerCPU=", callersPerCPU), func(b *testing.B) {
				locks := newLocker(memlock.New())
				b.ReportAllocs()
				b.SetParallelism(callersPerCPU)
				b.RunParallel(func(pb *testing.PB) {
					for pb.Next() {
						if err := locks.Do(context.Background(), product, nothing, mode.option); err != nil {
							b.Error(err)
						}
					}
				})
			})
		}
	}
	locks := newLocker(memlock.New())
	measure(b, "HoldAtLeast", func(ctx context.Context, id int) error {
		return locks.Do(ctx, Stock.Key(id), nothing, distlock.HoldAtLeast(time.Millisecond))
	})
	measure(b, "Once", func(ctx context.Context, id int) error {
		return locks.Do(ctx, distlock.Scope("order").Key(id), nothing, distlock.Once(time.Millisecond))
	})
}

func BenchmarkSets(b *testing.B) {
	locks := newLocker(memlock.New())
	showing := newLocker(memlock.New(), distlock.ShowValues(Stock))
	for _, size := range []int{2, 50, 1024} {
		ids := make([]int, size)
		for i := range ids {
			ids[i] = i
		}
		measure(b, fmt.Sprint("keys=", size), func(ctx context.Context, _ int) error { return locks.Do(ctx, distlock.Each(Stock, ids...), nothing) })
		measure(b, fmt.Sprint("Modes/keys=", size), func(ctx context.Context, _ int) error {
			return locks.Do(ctx, distlock.All(distlock.Name("shop").MaxHolders(3), distlock.Each(Stock, ids[1:]...).Shared()), nothing)
		})
		set := distlock.Each(Stock, ids...)
		measure(b, fmt.Sprint("Show/keys=", size), func(context.Context, int) error { showing.Show(set); return nil })
	}
}

func BenchmarkKeys(b *testing.B) {
	large := strings.Repeat("x", 8<<10)
	measure(b, "Integer", func(_ context.Context, id int) error { return Stock.Key(id).Err() })
	measure(b, "UUID", func(context.Context, int) error { return Stock.Key("f47ac10b-58cc-4372-a567-0e02b2c3d479").Err() })
	measure(b, "8KiB", func(context.Context, int) error { return Stock.Key(large).Err() })
}
