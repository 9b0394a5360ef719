// Annotations guards a service with //distlock:guard directives, and applies the
// generated decorator with fx.Decorate.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func main() {
	app := fx.New(
		fx.NopLogger,
		fx.Supply(distlock.New(memlock.New())), // a service with several instances uses fxmodule.Module
		fx.Provide(newDatabase, newShop),
		fx.Decorate(NewLockedShop), // whatever asks for a Shop now gets the guarded one
		fx.Invoke(rush),
	)
	if err := app.Err(); err != nil {
		log.Fatal(err)
	}
}

// rush has 50 users at once buy one of 10 kettles, while money moves both ways.
func rush(shop Shop) error {
	var sold atomic.Int64
	users, ctx := errgroup.WithContext(context.Background())
	for user := range int64(50) {
		users.Go(func() error {
			_, err := shop.Buy(ctx, "kettle", user)
			if errors.Is(err, errSoldOut) {
				return nil
			}
			sold.Add(1)
			return err
		})
		users.Go(func() error { return shop.Transfer(ctx, &Transfer{From: "alice", To: "bob", Amount: 2}) })
		users.Go(func() error { return shop.Transfer(ctx, &Transfer{From: "bob", To: "alice", Amount: 1}) })
	}
	if err := users.Wait(); err != nil {
		return err
	}
	fmt.Printf("sold %d kettles; alice has %d and bob %d\n", sold.Load(), shop.Balance("alice"), shop.Balance("bob"))
	return nil
}
