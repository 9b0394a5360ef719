package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

func ExampleLocker_Do() {
	const Stock distlock.Scope = "stock"
	locks := distlock.New(memlock.New()) // in production, from backends.Open

	err := locks.Do(context.Background(), Stock.Key(42), func(context.Context) error {
		fmt.Println("alone with product 42")
		return nil
	}, distlock.Wait(3*time.Second))
	fmt.Println(err)
	// Output:
	// alone with product 42
	// <nil>
}

func ExampleLocker_Acquire() {
	locks := distlock.New(memlock.New())
	lock, err := locks.Acquire(context.Background(), distlock.Name("migration"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("held:", distlock.Check(lock.Context()) == nil)
	fmt.Println("lost:", lock.Release() != nil)
	// Output:
	// held: true
	// lost: false
}

func ExampleLocker_Shutdown() {
	locks := distlock.New(memlock.New())
	fmt.Println(locks.Shutdown(context.Background()))
	_, err := locks.Acquire(context.Background(), distlock.Name("job"))
	fmt.Println(err)
	// Output:
	// <nil>
	// distlock: backend is unavailable: "job": the Locker is shut down
}

func ExampleLocker_Ping() {
	store := memlock.New()
	locks := distlock.New(store)
	fmt.Println("ready:", locks.Ping(context.Background()) == nil)
	store.SetDown(true)
	fmt.Println("ready:", locks.Ping(context.Background()) == nil)
	// Output:
	// ready: true
	// ready: false
}

func ExampleKey_MaxHolders() {
	const Tenant, Stock distlock.Scope = "tenant", "stock"
	ctx, locks := context.Background(), distlock.New(memlock.New())
	for _, product := range []int{1, 1, 2, 3} {
		lock, err := locks.Acquire(ctx, distlock.All(Tenant.Key("acme").MaxHolders(2), Stock.Key(product)), distlock.Wait(0))
		fmt.Println("product", product, "entered:", err == nil)
		if err == nil {
			defer func() { _ = lock.Release() }()
		}
	}
	// Output:
	// product 1 entered: true
	// product 1 entered: false
	// product 2 entered: true
	// product 3 entered: false
}

func ExampleKey_Shared() {
	ctx, locks, prices := context.Background(), distlock.New(memlock.New()), distlock.Name("prices")
	_ = locks.Do(ctx, distlock.All(prices.Shared(), distlock.Name("invoice")), func(context.Context) error {
		status, err := locks.Status(ctx, prices)
		fmt.Println(status.Holders[0].Mode)
		return err
	})
	// Output: shared
}

func ExampleKey_Exclusive() {
	ctx, locks, report := context.Background(), distlock.New(memlock.New()), distlock.Name("report")
	_ = locks.Do(ctx, distlock.All(distlock.Name("prices"), report.Exclusive()), func(context.Context) error {
		status, err := locks.Status(ctx, report)
		fmt.Println(status.Holders[0].Mode)
		return err
	}, distlock.Shared())
	// Output: exclusive
}

func ExampleNestedError() {
	locks := distlock.New(memlock.New())
	ledger, _ := locks.Acquire(context.Background(), distlock.Name("ledger"))
	defer func() { _ = ledger.Release() }()

	err := locks.Do(context.Background(), distlock.Name("order"), func(ctx context.Context) error {
		return locks.Do(ctx, distlock.Name("ledger"), func(context.Context) error { return nil }, distlock.Wait(0))
	})
	fmt.Println("safe to repeat:", errors.Is(err, distlock.ErrBusy))
	if nested, ok := errors.AsType[*distlock.NestedError](err); ok {
		fmt.Println("an inner lock was busy:", errors.Is(nested.Refusal, distlock.ErrBusy))
	}
	// Output:
	// safe to repeat: false
	// an inner lock was busy: true
}

func ExampleLocker_Break() {
	ctx, locks, key := context.Background(), distlock.New(memlock.New()), distlock.Name("job:import")
	stuck, _ := locks.Acquire(ctx, key)
	context.AfterFunc(stuck.Context(), func() { _ = stuck.Release() })

	keys, _ := locks.List(ctx, "job")
	status, _ := locks.Status(ctx, keys[0])
	fmt.Println(keys, status.Holders[0].Mode, status.Waiting)

	fmt.Println(locks.Break(ctx, key))
	fmt.Println(context.Cause(stuck.Context()))
	// Output:
	// [job:import] exclusive 0
	// <nil>
	// distlock: lock was lost: "job:import": an operator broke it
}

func ExampleScope_Key() {
	const Stock distlock.Scope = "stock"
	fmt.Println(Stock.Key(42), Stock.Key(" 042"))
	fmt.Println(Stock.Key(4.2).Err() != nil)
	// Output:
	// stock:baa5d343514a6c67 stock:baa5d343514a6c67
	// true
}

func ExampleCall() {
	left, err := distlock.Call(context.Background(), distlock.New(memlock.New()), distlock.Name("counter"),
		func(context.Context) (int, error) { return 99, nil })
	fmt.Println(left, err)
	// Output: 99 <nil>
}

func ExampleWrap() {
	const Stock distlock.Scope = "stock"
	type Order struct{ Product, Quantity int }
	buy := distlock.Wrap(distlock.New(memlock.New()),
		func(_ context.Context, o Order) distlock.Key { return Stock.Key(o.Product) },
		func(_ context.Context, o Order) (string, error) { return fmt.Sprint("sold ", o.Quantity), nil })
	fmt.Println(buy(context.Background(), Order{Product: 42, Quantity: 2}))
	// Output: sold 2 <nil>
}

func ExampleWrapArgs() {
	const Stock distlock.Scope = "stock"
	reduce := func(_ context.Context, product string, by int) (int, error) {
		fmt.Println("reducing", product)
		return 100 - by, nil
	}
	reduce = distlock.WrapArgs(distlock.New(memlock.New()), keyfunc.Args(Stock, 0), reduce) // lockIndex = {0}
	fmt.Println(reduce(context.Background(), "sku-9", 1))
	// Output:
	// reducing sku-9
	// 99 <nil>
}

// A transfer locks both accounts. Opposite transfers cannot deadlock.
func ExampleEach() {
	const Account distlock.Scope = "account"
	locks, balance := distlock.New(memlock.New()), map[string]int{"ann": 100}
	err := locks.Do(context.Background(), distlock.Each(Account, "ann", "bob"), func(context.Context) error {
		balance["ann"] -= 30
		balance["bob"] += 30
		return nil
	})
	fmt.Println(balance, err)
	// Output: map[ann:70 bob:30] <nil>
}

// A checkout locks its buyer and every product in the cart, all or none.
func ExampleAll() {
	const Stock, Buyer distlock.Scope = "stock", "buyer"
	cart := distlock.All(Buyer.Key("ann"), distlock.Each(Stock, 7, 42, 7))
	fmt.Println(distlock.New(memlock.New()).Do(context.Background(), cart, func(ctx context.Context) error {
		_, err := distlock.Token(ctx, Stock.Key(42))
		return err
	}))
	// Output: <nil>
}

// Three instances fire the same job at slightly different times. It runs once.
func ExampleHoldAtLeast() {
	store := memlock.New()
	defer store.Close()
	for instance := range 3 {
		err := distlock.New(store).Do(context.Background(), distlock.Name("nightly-report"), func(context.Context) error {
			fmt.Println("instance", instance, "runs the job")
			return nil
		}, distlock.Wait(0), distlock.HoldAtLeast(time.Minute))
		if errors.Is(err, distlock.ErrBusy) {
			fmt.Println("instance", instance, "skips it")
		}
	}
	// Output:
	// instance 0 runs the job
	// instance 1 skips it
	// instance 2 skips it
}

// Readers of a cache run together, and a rebuild waits for them.
func ExampleShared() {
	ctx, locks, cache := context.Background(), distlock.New(memlock.New()), distlock.Name("price-cache")
	first, _ := locks.Acquire(ctx, cache, distlock.Shared())
	second, err := locks.Acquire(ctx, cache, distlock.Shared())
	fmt.Println("second reader:", err)
	_, err = locks.Acquire(ctx, cache, distlock.Wait(0))
	fmt.Println("rebuild:", err)
	_, _ = first.Release(), second.Release()
	// Output:
	// second reader: <nil>
	// rebuild: distlock: lock is busy: "price-cache": others hold it
}

// A partner allows two calls at a time, from all instances together.
func ExampleMaxHolders() {
	locks := distlock.New(memlock.New())
	for range 3 {
		_, err := locks.Acquire(context.Background(), distlock.Name("partner-api"), distlock.MaxHolders(2), distlock.Wait(0))
		fmt.Println(errors.Is(err, distlock.ErrBusy))
	}
	// Output:
	// false
	// false
	// true
}

func ExampleFair() {
	fmt.Println(distlock.New(memlock.New()).Do(context.Background(), distlock.Name("ticket-desk"),
		func(context.Context) error { return nil }, distlock.Fair(), distlock.Wait(distlock.Forever)))
	// Output: <nil>
}

func ExampleLease() {
	err := distlock.New(memlock.New()).Do(context.Background(), distlock.Name("job"), func(ctx context.Context) error {
		<-ctx.Done() // work that takes too long
		return nil
	}, distlock.Lease(10*time.Millisecond))
	fmt.Println(err)
	// Output: distlock: lock was lost: "job": the time given to Lease has passed
}

// A store that remembers the highest token refuses a holder that was overtaken.
func ExampleToken() {
	locks, key := distlock.New(memlock.New()), distlock.Name("ledger")
	token := func(ctx context.Context) (int64, error) { return distlock.Token(ctx, key) }
	earlier, _ := distlock.Call(context.Background(), locks, key, token)
	later, _ := distlock.Call(context.Background(), locks, key, token)

	var fence int64
	for _, token := range []int64{later, earlier} { // the earlier holder was paused, and writes late
		fmt.Println("accepted:", token >= fence) // in SQL: UPDATE ... SET fence = $token WHERE fence <= $token
		fence = max(fence, token)
	}
	// Output:
	// accepted: true
	// accepted: false
}

func ExampleDetach() {
	locks, key := distlock.New(memlock.New()), distlock.Name("order")
	followUp := make(chan error)
	_ = locks.Do(context.Background(), key, func(ctx context.Context) error {
		ctx = distlock.Detach(ctx)
		go func() { // it outlives this call, and waits for the lock like anyone else
			followUp <- locks.Do(ctx, key, func(context.Context) error { return nil })
		}()
		return nil
	})
	fmt.Println(<-followUp)
	// Output: <nil>
}
