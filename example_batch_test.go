package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func ExampleWrapBatch() {
	type Order struct{ Product, Quantity int }
	locks := distlock.New(memlock.New())
	stock, errSoldOut := 60, errors.New("sold out")

	byProduct := func(_ context.Context, o Order) distlock.Key { return Stock.Key(o.Product) }
	buy := distlock.WrapBatch(locks, byProduct, func(_ context.Context, orders []Order) ([]distlock.Result[int], error) {
		left := stock // one read for the whole batch
		results := make([]distlock.Result[int], len(orders))
		for i, order := range orders {
			if order.Quantity > left {
				results[i].Err = errSoldOut
				continue
			}
			left -= order.Quantity
			results[i].Value = left
		}
		stock = left // and one write
		return results, nil
	}, distlock.MaxBatch(50))

	var buyers sync.WaitGroup
	var sold atomic.Int32
	for range 100 {
		buyers.Go(func() {
			if _, err := buy(context.Background(), Order{Product: 42, Quantity: 1}); err == nil {
				sold.Add(1)
			}
		})
	}
	buyers.Wait()
	fmt.Println(sold.Load(), "sold,", stock, "left")
	// Output: 60 sold, 0 left
}

func ExampleLocker_Lead() {
	locks := distlock.New(memlock.New())
	ctx, stop := context.WithCancel(context.Background())
	err := locks.Lead(ctx, distlock.Name("scheduler"), func(ctx context.Context) error {
		fmt.Println("leading")
		stop() // as a signal would
		<-ctx.Done()
		return ctx.Err()
	}, distlock.TTL(3*time.Second))
	fmt.Println(err)
	// Output:
	// leading
	// context canceled
}
