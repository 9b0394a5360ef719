package main

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/examples/internal/program"
	"github.com/distlock/distlock/examples/internal/shop"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSaleIsExactOnARedisThatEvicts(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.Config("maxmemory 8mb", "maxmemory-policy volatile-lru"))
	cache := redis.NewClient(server.Options())
	defer cache.Close()
	var filling sync.WaitGroup
	defer filling.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	filling.Go(func() {
		page := strings.Repeat("x", 64<<10)
		for i := 0; ctx.Err() == nil; i++ {
			cache.Set(ctx, fmt.Sprint("page:", i), page, time.Hour) // the count of evictions shows that it works
			time.Sleep(time.Millisecond)
		}
	})
	evicted := func() int {
		stats, err := server.Info("stats")
		check(t, err)
		n, err := strconv.Atoi(stats["evicted_keys"])
		check(t, err)
		return n
	}
	eventually.True(t, "Redis evicts", func() bool { return evicted() > 0 })

	var before int
	out, err := sellThrough(t, server.URL(), func() { before = evicted() })
	// A second holder would be refused by the fence, and show among the errors.
	wantExactSale(t, out, err, 100, "separate processes")
	if evicted() == before {
		t.Error("nothing was evicted during the sale")
	}
}

func TestSaleNeverOversellsWhenRedisForgets(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testserver.Redis) error{
		"flushed":   func(server *testserver.Redis) error { return server.Do("FLUSHALL").Err() },
		"restarted": (*testserver.Redis).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.NewRedis(t)
			out, err := sellThrough(t, testserver.WithParams(server.URL(), "ttl=4s"), func() { check(t, forget(server)) })
			// Those who hold the lock at that moment may get an error, and the rest wait.
			if err != nil || !regexp.MustCompile(`\nsold +\d+ +100 +100\n`).MatchString(out) {
				t.Fatalf("got %v and:\n%s", err, out)
			}
		})
	}
}

// sellThrough runs a smallSale, and calls midway in the middle of the guarded one.
// It finds the middle by queueing among the buyers for their product.
func sellThrough(t *testing.T, url string, midway func()) (output string, err error) {
	t.Helper()
	backend, err := redislock.Open(t.Context(), url)
	check(t, err)
	defer backend.Close()
	locks, product := distlock.New(backend), shop.Stock.Key(2)
	gate, err := locks.Acquire(t.Context(), product)
	check(t, err)

	var out bytes.Buffer
	sale := program.Self(t, smallSale("-backend", url)...)
	sale.Stdout, sale.Stderr = &out, &out
	check(t, sale.Start())
	defer sale.Process.Kill() //nolint:errcheck // it has ended, unless the test failed
	eventually.True(t, "buyers wait", func() bool {
		status, err := locks.Status(t.Context(), product)
		return err == nil && status.Waiting > 0
	})
	check(t, gate.Release())
	// Each instance has one turn before this, which is a few sales.
	check(t, locks.Do(t.Context(), product, func(context.Context) error { return nil }, distlock.Wait(time.Minute)))
	midway()
	check(t, locks.Shutdown(t.Context()))
	err = sale.Wait()
	return out.String(), err
}
