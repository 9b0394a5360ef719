package distlock_test

import (
	"context"
	"fmt"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func ExampleShowValues() {
	locks := distlock.New(memlock.New(), distlock.ShowValues(Stock))
	_ = locks.Do(context.Background(), Stock.Key(42), func(context.Context) error {
		fmt.Println(locks.Do(context.Background(), Stock.Key(42), nothing, distlock.Wait(0)))
		return nil
	})
	// Output: distlock: lock is busy: "stock(42)": others hold it
}

func ExampleLocker_Show() {
	locks := distlock.New(memlock.New(), distlock.ShowValues("seat"))
	fmt.Println(locks.Show(distlock.Scope("seat").Key(7, "A12")), locks.Show(Stock.Key(42)))
	// Output: seat(7, A12) stock:baa5d343514a6c67
}

func ExampleWithNote() {
	locks := distlock.New(memlock.New())
	ctx := distlock.WithNote(context.Background(), "recount for order 7")
	_ = locks.Do(ctx, Stock.Key(42), func(ctx context.Context) error {
		var caller distlock.Caller
		for ; caller.Since.IsZero(); time.Sleep(100 * time.Millisecond) { // about a second
			status, err := locks.Status(ctx, Stock.Key(42))
			if err != nil {
				return err
			}
			caller = status.Holders[0].Caller
		}
		fmt.Println(caller.Note)
		return nil
	})
	// Output: recount for order 7
}

func ExampleLongHold() {
	// These requests take milliseconds, so one that holds a lock for 5 s is logged.
	locks := distlock.New(memlock.New(), distlock.LongHold(5*time.Second))
	fmt.Println(locks.Do(context.Background(), Stock.Key(42), nothing))
	// Output: <nil>
}

func ExampleDeclaredAt() {
	locks := distlock.New(memlock.New())
	// An operator is shown the line that declares the function nothing.
	fmt.Println(locks.Do(context.Background(), Stock.Key(42), nothing, distlock.DeclaredAt(nothing)))
	// Output: <nil>
}

func ExampleCalledFrom() {
	locks := distlock.New(memlock.New())
	withStock := func(ctx context.Context, id int, fn func(context.Context) error) error {
		return locks.Do(ctx, Stock.Key(id), fn, distlock.CalledFrom(1))
	}
	fmt.Println(withStock(context.Background(), 42, nothing)) // an operator is shown this line
	// Output: <nil>
}

func ExampleCheckLockerOptions() {
	fmt.Println(distlock.CheckLockerOptions(distlock.LongHold(500 * time.Millisecond)))
	// Output: distlock: invalid option: LongHold(500ms) must be at least 1s; LongHold(Forever) is how to log none
}
