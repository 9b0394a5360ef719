package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/internal/testserver"
)

const (
	soakScope                distlock.Scope = "soak"
	soakLockers, soakCallers                = 2, 16 // for each store, and for each Locker
	// settleLimit is under Redis's default lease, so that expiry cannot hide a leaked key.
	settleLimit = 20 * time.Second
	// heapSlack is for what grows to a bound and stays: pooled connections, buffers, map buckets.
	heapSlack = 2 << 10
)

// gauge is something that load must not leave more of.
type gauge struct {
	name  string
	read  func() (int, error)
	slack int

	before, after int
}

// soakCounts are of the calls made.
type soakCounts struct{ calls, sections, canceled, panicked atomic.Int64 }

// soak loads both stores on default settings, and looks for leaks while the
// Lockers and Backends are still open.
func soak(s settings, out io.Writer) error {
	redis, err := testserver.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Close()
	zooKeeper, err := testserver.StartZooKeeper()
	if err != nil {
		return err
	}
	defer zooKeeper.Close()

	var lockers []*distlock.Locker
	for range soakLockers {
		for _, url := range []string{redis.URL(), zooKeeper.URL()} {
			backend, err := backends.Open(context.Background(), url)
			if err != nil {
				return err
			}
			defer backend.Close()
			locks := distlock.New(backend, distlock.Logger(slog.New(slog.DiscardHandler))) // each Lease that runs out is logged
			if err := warmUp(locks); err != nil {
				return err
			}
			lockers = append(lockers, locks)
		}
	}
	// What is left of the warm-up would raise the baseline.
	if err := poll(settleLimit, func() error { return errors.Join(leftoverKeys(redis), leftoverZnodes(soakLockers, zooKeeper)) }); err != nil {
		return err
	}
	gauges := slices.Concat(processGauges(), redisGauges(redis), zooKeeperGauges(zooKeeper))
	var counts soakCounts
	err = watchForLeaks(gauges, settleLimit, func() {
		var callers sync.WaitGroup
		end := time.Now().Add(s.soak)
		for i := range soakCallers * len(lockers) {
			callers.Go(func() {
				for rng := rand.New(rand.NewPCG(s.seed, uint64(i))); time.Now().Before(end); {
					soakCall(lockers[i%len(lockers)], rng, &counts)
				}
			})
		}
		callers.Wait()
	})
	runtime.KeepAlive(lockers) // or the collector would take their leaks with them

	fmt.Fprintf(out, "Seed %d, %v, default settings: %d calls, %d sections, %d cancelled while waiting, %d panics.\n\n",
		s.seed, s.soak, counts.calls.Load(), counts.sections.Load(), counts.canceled.Load(), counts.panicked.Load())
	heading(out, "", "before", "after", "growth allowed")
	for _, g := range gauges {
		row(out, g.name, g.before, g.after, g.slack)
	}
	return err
}

// watchForLeaks runs load, and fails unless every gauge then falls back within limit.
func watchForLeaks(gauges []*gauge, limit time.Duration, load func()) (err error) {
	for _, g := range gauges {
		if g.before, err = g.read(); err != nil {
			return err
		}
	}
	load()
	return poll(limit, func() (leaks error) {
		for _, g := range gauges {
			if g.after, err = g.read(); err != nil {
				return err
			}
			if g.after > g.before+g.slack {
				leaks = errors.Join(leaks, fmt.Errorf("a leak: %s rose from %d to %d", g.name, g.before, g.after))
			}
		}
		return leaks
	})
}

func processGauges() []*gauge {
	return []*gauge{
		{name: "goroutines", read: func() (int, error) { return runtime.NumGoroutine(), nil }},
		{name: "heap, KiB", read: liveHeap, slack: heapSlack},
	}
}

func redisGauges(server *testserver.Redis) []*gauge {
	return []*gauge{
		{name: "Redis keys", read: func() (int, error) {
			keys, err := lockKeys(server)
			return len(keys), err
		}},
		{name: "Redis subscriptions", read: func() (int, error) {
			channels, err := server.Do("PUBSUB", "CHANNELS").Slice()
			return len(channels), err
		}},
	}
}

func zooKeeperGauges(server *testserver.ZooKeeper) []*gauge {
	return []*gauge{{name: "znodes", read: server.NodeCount}, {name: "watches", read: server.WatchCount}}
}

func liveHeap() (kib int, _ error) {
	runtime.GC()
	runtime.GC() // a sync.Pool empties in two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 10), nil
}

// warmUp has a Locker wait and hold on once, so that the baseline includes what a
// Backend sets up at first need and keeps.
func warmUp(locks *distlock.Locker) error {
	key := soakScope.Key("warm-up")
	return locks.Do(context.Background(), key, func(ctx context.Context) error {
		err := locks.Do(distlock.Detach(ctx), key, func(context.Context) error { return nil }, distlock.Fair(), distlock.Wait(300*time.Millisecond))
		if !errors.Is(err, distlock.ErrBusy) {
			return errors.Join(errors.New("a held lock was not busy"), err)
		}
		return nil
	}, distlock.Wait(patience), distlock.HoldAtLeast(time.Second))
}

// soakCall takes the contended locks, or as often ones never used before.
func soakCall(locks *distlock.Locker, rng *rand.Rand, counts *soakCounts) {
	p, generation := pick(rng, planHot, planFair, planCatalog, planPool, planTransfer, planTimed)(rng), pick(rng, 0, rng.Uint64())
	p.panics = rng.IntN(10) == 0
	p.cancelAfter = pick(rng, 0, 0, between(rng, time.Microsecond, 5*time.Millisecond))
	var keys []distlock.Key
	for _, lock := range p.locks {
		keys = append(keys, soakScope.Key(uint8(lock), generation))
	}
	key := distlock.All(keys...)
	didPanic, err := p.do(context.Background(), locks, key, func(ctx context.Context) {
		counts.sections.Add(1)
		if time.Sleep(p.hold); p.style == reentrant {
			_, _ = p.do(ctx, locks, key, func(context.Context) {}) // the outer call is the one counted
		}
	})
	counts.calls.Add(1)
	if didPanic {
		counts.panicked.Add(1)
	} else if errors.Is(err, context.DeadlineExceeded) {
		counts.canceled.Add(1)
	}
}
