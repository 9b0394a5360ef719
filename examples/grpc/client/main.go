// Command client sends a crowd of buyers to examples/grpc for one product. They
// are served one at a time, and those whose wait runs out are told so.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock/examples/grpc/shoppb"
)

func main() {
	addr := flag.String("addr", "localhost:9090", "the server's address")
	product := flag.Int64("product", 42, "what to buy")
	buyers := flag.Int("buyers", 20, "how many buy at once")
	flag.Parse()
	if err := run(*addr, *product, *buyers); err != nil {
		log.Fatal(err)
	}
}

func run(addr string, product int64, buyers int) error {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := shoppb.NewShopClient(conn)

	began := time.Now()
	crowd, ctx := errgroup.WithContext(context.Background())
	for buyer := range buyers {
		crowd.Go(func() error {
			stock, err := client.Buy(ctx, &shoppb.BuyRequest{ProductId: product})
			var outcome string
			switch status.Code(err) {
			case codes.OK:
				outcome = fmt.Sprintf("bought one, %d left", stock.GetUnits())
			case codes.Aborted:
				outcome = "refused: the product stayed busy"
			case codes.FailedPrecondition:
				outcome = "sold out"
			default:
				return err
			}
			fmt.Printf("%5.2fs  buyer %2d  %s\n", time.Since(began).Seconds(), buyer+1, outcome)
			return nil
		})
	}
	return crowd.Wait()
}
