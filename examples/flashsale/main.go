// Command flashsale runs one sale twice, without the lock and with it.
//
// Two shop instances stand behind a load balancer, and buyers come over real HTTP.
// It exits with status 1 unless the guarded sale sells exactly the stock.
//
//	go run ./examples/flashsale
//	go run ./examples/flashsale -backend redis://localhost:6379
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/examples/internal/shop"
)

const (
	instanceCount = 2
	// connections keeps the sockets of buyers, balancer and instances under 1,024.
	connections = 128
	payment     = time.Millisecond
)

// settings are what an instance needs to know.
type settings struct {
	Backend, Database string
	Wait              time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.Backend, "backend", "", "the `URL` of a Redis or ZooKeeper; the instances are then separate processes")
	flag.DurationVar(&s.Wait, "wait", 3*time.Second, "how long a buyer waits for the lock")
	buyers := flag.Int("buyers", 10_000, "how many buyers come")
	instance := flag.Bool("instance", false, "be one shop instance (the sale starts these itself)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case flag.NArg() > 0:
		err = errors.New("it takes only flags: give a store's URL with -backend")
	case *instance:
		err = beInstance(ctx)
	default:
		err = run(ctx, s, *buyers)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flashsale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, buyers int) error {
	if buyers <= shop.InitialStock || buyers > 10_000_000 {
		return fmt.Errorf("-buyers must be over the stock of %d, and at most 10,000,000", shop.InitialStock)
	}
	if err := distlock.CheckOptions(distlock.Wait(s.Wait)); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "flashsale")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	s.Database = filepath.Join(dir, "shop.db")
	books, err := shop.Open(ctx, s.Database, 0)
	if err != nil {
		return err
	}
	defer books.Close()

	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(s.Backend)), "://")
	start, where := inProcesses(s), "The instances are separate processes, and the locks are in "+scheme+"://."
	if s.Backend == "" || scheme == "mem" {
		start, where = inThisProcess(s), "No server is used: one process, two Lockers, memlock. Try -backend redis://localhost:6379."
	}
	var addrs []string
	for range instanceCount {
		addr, stop, err := start(ctx)
		if err != nil {
			return err
		}
		defer stop()
		addrs = append(addrs, addr)
	}
	front, stop, err := listen(ctx, balancer(addrs))
	if err != nil {
		return err
	}
	defer stop()

	fmt.Printf("Flash sale: %d in stock, %s buyers (%d at a time), %d shop instances behind a load balancer.\n%s\n\n",
		shop.InitialStock, grouped(buyers), connections, instanceCount, where)
	unguarded := &sale{name: "without the lock", route: unguardedRoute, product: 1}
	guarded := &sale{name: "with the lock", route: guardedRoute, product: 2}
	for _, each := range []*sale{unguarded, guarded} {
		if err := each.run(ctx, front, buyers); err != nil {
			return err
		}
		if each.sold, err = books.Sold(ctx, each.product); err != nil {
			return err
		}
	}
	return report(os.Stdout, unguarded, guarded)
}
