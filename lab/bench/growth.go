package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
)

// flat is how much dearer an operation may be in the large crowd than in the small.
const flat = 2

// A crowd gathers n waiters or holders, calls atPeak, and lets them all finish.
type crowd func(ctx context.Context, locks *distlock.Locker, n int, atPeak func() error) error

// growth compares the time and the live heap of one member at two sizes of a crowd.
func growth(small, large int, gather crowd) func(context.Context, rig) ([]finding, error) {
	return func(ctx context.Context, r rig) ([]finding, error) {
		var times, heaps []float64
		for _, n := range []int{small, small, small, large} {
			before := liveHeap()
			var peak float64
			var pause time.Duration
			began := time.Now()
			err := gather(ctx, r.locks, n, func() error {
				paused := time.Now()
				peak, pause = liveHeap(), time.Since(paused)
				return nil
			})
			if err != nil {
				return nil, fmt.Errorf("with %d: %w", n, err)
			}
			times = append(times, float64(time.Since(began)-pause)/float64(n))
			heaps = append(heaps, (peak-before)/float64(n))
		}
		compare := func(what string, values []float64, show func(float64) string) finding {
			few, many := median(values[:3]), values[3]
			return finding{
				what: what + " each, at " + showCount(float64(large)), ours: show(many),
				against: "at " + showCount(float64(small)) + ": " + show(few), ratio: showRatio(many / few),
				target: fmt.Sprintf("≤ %d×", flat), verdict: metIf(many <= flat*few),
			}
		}
		return []finding{compare("time", times, showTime), compare("bytes of heap", heaps, showCount)}, nil
	}
}

func waiters(fair bool) crowd {
	return func(ctx context.Context, locks *distlock.Locker, n int, atPeak func() error) error {
		return queueUp(ctx, locks, locks, n, fair, atPeak)
	}
}

// queueUp has n callers of locks wait for a key that holder has, until atPeak returns.
func queueUp(ctx context.Context, holder, locks *distlock.Locker, n int, fair bool, atPeak func() error) error {
	key := scope.Key(rand.Int64())
	options := append(workload{Fair: fair}.options(), distlock.Wait(distlock.Forever))
	var group errgroup.Group
	var started sync.WaitGroup
	started.Add(n)
	err := holder.Do(ctx, key, func(context.Context) error {
		for range n {
			group.Go(func() error {
				started.Done()
				return locks.Do(ctx, key, nothing, options...)
			})
		}
		started.Wait()
		// Fair waiters queue in the store. Asking it ever more rarely keeps that cheap.
		for began := time.Now(); fair; time.Sleep(time.Since(began) / 8) {
			status, err := holder.Status(ctx, key)
			if err != nil {
				return err
			}
			if status.Waiting >= n {
				break
			}
		}
		return atPeak()
	})
	return errors.Join(err, group.Wait())
}

func readers(options ...distlock.Option) crowd {
	options = append(options, distlock.Wait(distlock.Forever))
	return func(ctx context.Context, locks *distlock.Locker, n int, atPeak func() error) error {
		key := scope.Key(rand.Int64())
		var group errgroup.Group
		var arrived sync.WaitGroup
		arrived.Add(n)
		leave := make(chan struct{})
		for range n {
			group.Go(func() error {
				lock, err := locks.Acquire(ctx, key, options...)
				arrived.Done()
				if err != nil {
					return err
				}
				<-leave
				return lock.Release()
			})
		}
		arrived.Wait()
		err := atPeak()
		close(leave)
		return errors.Join(err, group.Wait())
	}
}

func heldKeys(_ context.Context, locks *distlock.Locker, n int, atPeak func() error) error {
	held := make([]*distlock.Lock, n)
	if err := acquireAll(locks, held); err != nil {
		return err
	}
	err := atPeak()
	if lost := releaseAll(held); lost > 0 {
		return fmt.Errorf("%d locks were lost", lost)
	}
	return err
}

// acquireAll fills held with locks on new keys.
func acquireAll(locks *distlock.Locker, held []*distlock.Lock) error {
	batch := rand.Int64()
	return inParallel(len(held), func(i int) (err error) {
		held[i], err = locks.Acquire(context.Background(), scope.Key(batch, i))
		return err
	})
}

func releaseAll(held []*distlock.Lock) (lost int64) {
	_ = inParallel(len(held), func(i int) error {
		if held[i].Release() != nil {
			atomic.AddInt64(&lost, 1)
		}
		return nil
	})
	return lost
}
