package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

// mishap is what an order makes of a batch, if it is the batch's first.
type mishap int

const (
	panics mishap = iota
	fails
	miscounts
	isBroken
	overruns
	mishaps = 15 // the rest go well
)

var errOutOfStock = errors.New("out of stock")

// order is one call of a random run. Times are whole milliseconds on a fake clock,
// so that arrivals, cancellations, time-outs and grants often fall on one instant.
type order struct {
	id                   int
	key                  distlock.Key
	arrives, quits, work time.Duration
	mishap               mishap
	runs                 atomic.Int32
	first                *order // of its batch
}

func randomOrder(rng *rand.Rand, id int) *order {
	ms := func(n int) time.Duration { return time.Duration(rng.IntN(n)) * time.Millisecond }
	keys := []distlock.Key{product, product, other, distlock.All(product, other)}
	return &order{id: id, key: keys[rng.IntN(len(keys))], arrives: ms(60), quits: ms(20), work: ms(3), mishap: mishap(rng.IntN(mishaps))}
}

func fulfil(l *distlock.Locker) func(context.Context, []*order) (results, error) {
	return func(ctx context.Context, orders []*order) (results, error) {
		first, out := orders[0], make(results, len(orders))
		for i, o := range orders {
			o.runs.Add(1)
			o.first, out[i].Value = first, o.id
		}
		time.Sleep(first.work)
		switch first.mishap {
		case panics:
			panic(errOutOfStock)
		case fails:
			return nil, fmt.Errorf("%w: %w", errOutOfStock, distlock.ErrBusy)
		case miscounts:
			return out[1:], nil
		case isBroken:
			return out, l.Break(context.WithoutCancel(ctx), lockOf(first.key))
		case overruns:
			time.Sleep(6 * time.Millisecond)
		}
		return out, nil
	}
}

// lockOf returns one of key's locks.
func lockOf(key distlock.Key) distlock.Key {
	if key == other {
		return other
	}
	return product
}

// place makes o's call, and returns what its caller was told.
func (o *order) place(ctx context.Context, call func(context.Context, *order) (int, error)) (told string) {
	time.Sleep(o.arrives)
	ctx, cancel := context.WithTimeout(ctx, o.quits)
	defer cancel()
	defer func() {
		if p, ok := recover().(*distlock.BatchPanic); ok && errors.Is(p, errOutOfStock) {
			told = "panicked"
		}
	}()
	switch id, err := call(ctx, o); {
	case errors.Is(err, distlock.ErrBusy):
		return "busy"
	case errors.Is(err, context.DeadlineExceeded):
		return "canceled"
	case errors.Is(err, errOutOfStock):
		return "failed"
	case errors.Is(err, distlock.ErrResultCount):
		return "miscounted"
	case id == o.id && errors.Is(err, distlock.ErrLost):
		return "lost"
	case id == o.id && err == nil:
		return "served"
	default:
		return fmt.Sprint("nonsense: ", id, err)
	}
}

func TestEveryCallerOfABatchIsToldTheTruth(t *testing.T) {
	t.Parallel()
	seen := map[string]int{} // of those who ran, only the ones in another caller's batch
	for seed := range uint64(150) {
		inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
			rng := rand.New(rand.NewPCG(seed, 0))
			var calls []func(context.Context, *order) (int, error)
			for _, l := range []*distlock.Locker{a, b} {
				calls = append(calls, distlock.WrapBatch(l, func(_ context.Context, o *order) distlock.Key { return o.key }, fulfil(l),
					distlock.Wait(time.Duration(rng.IntN(10))*time.Millisecond), distlock.Lease(5*time.Millisecond), distlock.MaxBatch(1+rng.IntN(8))))
			}
			orders, told := make([]*order, 200), make([]string, 200)
			var callers sync.WaitGroup
			for id := range orders {
				orders[id] = randomOrder(rng, id)
				callers.Go(func() { told[id] = orders[id].place(t.Context(), calls[id%len(calls)]) })
			}
			callers.Wait()
			time.Sleep(time.Minute) // a call that was refused must not run later either
			for id, o := range orders {
				refused, runs := told[id] == "busy" || told[id] == "canceled", o.runs.Load()
				switch {
				case refused && runs != 0, !refused && runs != 1:
					t.Fatalf("seed %d: order %d was told %q, and ran %d times", seed, id, told[id], runs)
				case !refused && (told[id] != told[o.first.id] || o.key != o.first.key):
					t.Fatalf("seed %d: order %d was told %q of %v, and the first of its batch %q of %v", seed, id, told[id], o.key, told[o.first.id], o.first.key)
				case o.first != o:
					seen[told[id]]++
				}
			}
			wantErr(t, errors.Join(a.Shutdown(t.Context()), b.Shutdown(t.Context())), nil)
		})
	}
	t.Log(seen)
	for _, outcome := range []string{"served", "busy", "canceled", "failed", "miscounted", "lost", "panicked"} {
		if seen[outcome] == 0 {
			t.Errorf("nobody was told %q", outcome)
		}
		delete(seen, outcome)
	}
	if len(seen) > 0 {
		t.Errorf("callers were also told %v", seen)
	}
}
