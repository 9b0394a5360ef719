package distlock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/lockctx"
)

type (
	results   = []distlock.Result[int]
	batchFunc = func(context.Context, []int) (results, error)
	guarded   = func(context.Context, int) (int, error)
)

func always(key distlock.Key) distlock.KeyFunc[int] {
	return func(context.Context, int) distlock.Key { return key }
}

func negate(_ context.Context, args []int) (results, error) {
	out := make(results, len(args))
	for i, arg := range args {
		out[i].Value = -arg
	}
	return out, nil
}

// recording returns negate, which also notes each batch. Its batches must exclude each other.
func recording(batches *[][]int) batchFunc {
	return func(ctx context.Context, args []int) (results, error) {
		*batches = append(*batches, args)
		return negate(ctx, args)
	}
}

// queueUp starts one call for each argument, in order. A panic becomes its call's error.
func queueUp(ctx context.Context, call guarded, args ...int) []<-chan error {
	var calls []<-chan error
	for _, arg := range args {
		calls = append(calls, start(func() (err error) {
			defer func() {
				if value := recover(); value != nil {
					err = fmt.Errorf("panicked: %w", value.(error))
				}
			}()
			got, err := call(ctx, arg)
			if err == nil && got != -arg {
				return fmt.Errorf("the caller with %d got %d", arg, got)
			}
			return err
		}))
	}
	return calls
}

func wantAll(t *testing.T, calls []<-chan error, want error, texts ...string) {
	t.Helper()
	for _, call := range calls {
		wantErr(t, <-call, want, texts...)
	}
}

func wantBatches(t *testing.T, got [][]int, want ...[]int) {
	t.Helper()
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("the batches were %v, want %v", got, want)
	}
}

func TestWaitersEnterTogetherInOrderUpToMaxBatch(t *testing.T) {
	for _, key := range []distlock.Key{product, product.Exclusive(), distlock.All(product, other)} {
		inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
			var batches [][]int
			call := distlock.WrapBatch(a, always(key), recording(&batches), distlock.MaxBatch(3))
			held := hold(t.Context(), t, b, product)
			calls := queueUp(t.Context(), call, 1, 2, 3, 4, 5)
			wantErr(t, held.Release(), nil)
			wantAll(t, calls, nil)
			wantBatches(t, batches, []int{1, 2, 3}, []int{4, 5})
			if !isFree(b, key) {
				t.Error("the lock outlasted its callers")
			}
		})
	}
}

func TestALoneCallerWaitsForNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, _ *memlock.Backend) {
		began := time.Now()
		got, err := distlock.WrapBatch(a, always(product), negate)(t.Context(), 7)
		if wantErr(t, err, nil); got != -7 || time.Since(began) != 0 {
			t.Errorf("got %d after %v", got, time.Since(began))
		}
	})
}

func TestABatchHasOnlyOneWrappersCallersWithEqualKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		var batches [][]int
		oddTakeBoth := func(_ context.Context, arg int) distlock.Key {
			return []distlock.Key{product, distlock.All(product, other)}[arg%2]
		}
		first := distlock.WrapBatch(a, oddTakeBoth, recording(&batches))
		second := distlock.WrapBatch(a, always(product), recording(&batches))
		held := hold(t.Context(), t, b, product)
		calls := slices.Concat(queueUp(t.Context(), first, 1, 2), queueUp(t.Context(), second, 10), queueUp(t.Context(), first, 3, 4))
		plain := start(func() error { return a.Do(t.Context(), product, nothing) })
		wantErr(t, held.Release(), nil)
		wantAll(t, append(calls, plain), nil)
		wantBatches(t, batches, []int{1, 3}, []int{2, 4}, []int{10})
	})
}

func TestACallerWhoLeavesIsInNoBatchAndTheRestKeepTheirPlace(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, store *memlock.Backend) {
		var batches [][]int
		call := distlock.WrapBatch(a, always(product), recording(&batches), distlock.Wait(time.Second))
		held := hold(t.Context(), t, b, product)
		impatient := queueUp(t.Context(), call, 1)
		time.Sleep(time.Second / 2)
		ctx, cancel := context.WithCancel(t.Context())
		canceled, patient := queueUp(ctx, call, 2), queueUp(t.Context(), call, 3, 4)
		rival := queueUp(t.Context(), distlock.WrapBatch(newLocker(store), always(product), recording(&batches)), 5)
		wantAll(t, impatient, distlock.ErrBusy)
		cancel()
		wantAll(t, canceled, context.Canceled)
		wantErr(t, held.Release(), nil)
		wantAll(t, append(patient, rival...), nil)
		wantBatches(t, batches, []int{3, 4}, []int{5})
	})
}

func TestABatchsContextEndsWithItsLastCallersAndHasNoValues(t *testing.T) {
	type secret struct{}
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		inside := make(chan context.Context, 1)
		call := distlock.WrapBatch(a, always(product), func(ctx context.Context, args []int) (results, error) {
			inside <- ctx
			<-ctx.Done()
			return negate(ctx, args)
		})
		held := hold(t.Context(), t, b, product)
		var calls []<-chan error
		var cancels []context.CancelFunc
		for arg := range 3 {
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), secret{}, arg))
			calls, cancels = append(calls, queueUp(ctx, call, arg)...), append(cancels, cancel)
		}
		wantErr(t, held.Release(), nil)
		ctx := <-inside
		if token, err := distlock.Token(ctx, product); token == 0 || ctx.Value(secret{}) != nil {
			t.Errorf("the batch has the token %d (%v) and the value %v", token, err, ctx.Value(secret{}))
		}
		time.Sleep(time.Minute) // past every wait
		for _, cancel := range cancels {
			wantErr(t, ctx.Err(), nil)
			cancel()
			synctest.Wait()
		}
		wantAll(t, calls, nil)
	})
}

func TestABatchsFailureReachesEveryCaller(t *testing.T) {
	declined := errors.New("declined")
	each := func(err error) batchFunc {
		return func(_ context.Context, args []int) (results, error) {
			return slices.Repeat(results{{Err: err}}, len(args)), nil
		}
	}
	whole := func(err error) batchFunc {
		return func(context.Context, []int) (results, error) { return nil, err }
	}
	overrun := func(ctx context.Context, args []int) (results, error) {
		<-ctx.Done()
		return negate(ctx, args)
	}
	for name, c := range map[string]struct {
		fn   batchFunc
		want error
		text string
	}{
		"an error":            {whole(declined), declined, "declined"},
		"an error each":       {each(declined), declined, "declined"},
		"no results":          {whole(nil), distlock.ErrResultCount, "given 3 and returned 0"},
		"a lease's end":       {overrun, distlock.ErrLost, "Lease"},
		"a panic":             {func(context.Context, []int) (results, error) { return explode(declined) }, declined, "_test.explode"},
		"a nested refusal":    {whole(errors.Join(distlock.ErrBusy, declined)), declined, "busy"},
		"nested refusals too": {each(errors.Join(distlock.ErrBusy, declined)), declined, "busy"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
				held := hold(t.Context(), t, b, product)
				calls := queueUp(t.Context(), distlock.WrapBatch(a, always(product), c.fn, distlock.Lease(time.Second)), 1, 2, 3)
				wantErr(t, held.Release(), nil)
				for _, call := range calls {
					err := <-call
					wantErr(t, err, c.want, c.text)
					if errors.Is(err, distlock.ErrBusy) || strings.HasPrefix(err.Error(), "panicked") != (name == "a panic") {
						t.Errorf("a caller got %v", err)
					}
				}
				if !isFree(b, product) {
					t.Error("the lock was not released")
				}
			})
		})
	}
}

func explode(err error) (results, error) { panic(err) }

func TestGoexitInABatchStrandsNobody(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		call := distlock.WrapBatch(a, always(product), func(context.Context, []int) (results, error) {
			runtime.Goexit()
			return nil, nil
		})
		held := hold(t.Context(), t, b, product)
		calls := queueUp(t.Context(), call, 1, 2)
		wantErr(t, held.Release(), nil)
		if err := <-calls[1]; err == nil || !strings.Contains(err.Error(), "before its function returned") || !isFree(b, product) {
			t.Errorf("got %v, or the lock is still held", err)
		}
	})
}

func TestACallerWhoHoldsLocksRunsAloneWithItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		var batches [][]int
		call := distlock.WrapBatch(a, always(product), func(ctx context.Context, args []int) (results, error) {
			if _, err := distlock.Token(ctx, other); (err == nil) != (args[0] == 2) {
				t.Errorf("batch %v asked for the outer token, and got %v", args, err)
			}
			return recording(&batches)(ctx, args)
		})
		held, outer := hold(t.Context(), t, b, product), hold(t.Context(), t, a, other)
		calls := slices.Concat(queueUp(t.Context(), call, 1), queueUp(outer.Context(), call, 2), queueUp(t.Context(), call, 3))
		wantErr(t, held.Release(), nil)
		wantAll(t, calls, nil)
		wantAll(t, queueUp(hold(t.Context(), t, a, product).Context(), call, 4), nil)
		wantBatches(t, batches, []int{1, 3}, []int{2}, []int{4})
	})
}

func TestALockThatOneCallerHasReleasedDoesNotSpoilABatchsFence(t *testing.T) {
	inBubble(t, func(t *testing.T, a, b *distlock.Locker, _ *memlock.Backend) {
		var batches [][]int
		call := distlock.WrapBatch(a, always(product), func(ctx context.Context, args []int) (results, error) {
			holder := ctx.Value(lockctx.Key{}).(interface {
				ExclusiveTokens([]distlock.Key) (map[string]int64, error)
			})
			if _, err := holder.ExclusiveTokens(nil); err != nil {
				return nil, err
			}
			return recording(&batches)(ctx, args)
		})
		held, earlier := hold(t.Context(), t, b, product), hold(t.Context(), t, a, other)
		wantErr(t, earlier.Release(), nil)
		calls := slices.Concat(queueUp(context.WithoutCancel(earlier.Context()), call, 1), queueUp(t.Context(), call, 2))
		wantErr(t, held.Release(), nil)
		wantAll(t, calls, nil)
		wantBatches(t, batches, []int{1, 2})
	})
}

func TestABatchsWaitersObeyMaxWaitersAndShutdown(t *testing.T) {
	inBubble(t, func(t *testing.T, _, b *distlock.Locker, store *memlock.Backend) {
		a := newLocker(store, distlock.MaxWaiters(2))
		call := distlock.WrapBatch(a, always(product), func(ctx context.Context, args []int) (results, error) {
			time.Sleep(time.Second)
			return negate(ctx, args)
		})
		held := hold(t.Context(), t, b, product)
		running := queueUp(t.Context(), call, 1, 2)
		wantAll(t, queueUp(t.Context(), call, 3), distlock.ErrBusy, "MaxWaiters")
		wantErr(t, held.Release(), nil)
		synctest.Wait()
		waiting := queueUp(t.Context(), call, 4)
		wantErr(t, a.Shutdown(t.Context()), nil)
		wantAll(t, running, nil)
		wantAll(t, waiting, distlock.ErrShutdown)
	})
}

// batchSizes is an Observer that notes how each call ended.
type batchSizes struct {
	mu   sync.Mutex
	seen []string
}

func (*batchSizes) Waiting(ctx context.Context, _ distlock.Event) context.Context { return ctx }

func (o *batchSizes) Acquired(ctx context.Context, e distlock.Event) context.Context {
	o.Done(ctx, e)
	return ctx
}

func (o *batchSizes) Done(_ context.Context, e distlock.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen = append(o.seen, fmt.Sprintf("%d waited %v %s", e.Batch, e.Waited, e.Outcome))
}

func TestTheObserverSeesEachCallerAndTheBatchsSize(t *testing.T) {
	inBubble(t, func(t *testing.T, _, b *distlock.Locker, store *memlock.Backend) {
		var observer batchSizes
		call := distlock.WrapBatch(newLocker(store, distlock.Observe(&observer)), always(product), negate)
		held := hold(t.Context(), t, b, product)
		var calls []<-chan error
		for arg := range 3 {
			calls = append(calls, queueUp(t.Context(), call, arg)...)
			time.Sleep(1200 * time.Millisecond)
		}
		wantErr(t, held.Release(), nil)
		wantAll(t, calls[:1], distlock.ErrBusy)
		wantAll(t, calls[1:], nil)
		slices.Sort(observer.seen)
		want := []string{"0 waited 3s busy", "2 waited 1.2s ", "2 waited 1.2s released", "2 waited 2.4s ", "2 waited 2.4s released"}
		if !slices.Equal(observer.seen, want) {
			t.Errorf("the Observer saw %q, want %q", observer.seen, want)
		}
	})
}

func TestWrapBatchRefusesWhatMakesNoSense(t *testing.T) {
	l := newLocker(memlock.New())
	for text, opt := range map[string]distlock.Option{
		"Once":        distlock.Once(time.Second),
		"Fair":        distlock.Fair(),
		"Shared":      distlock.Shared(),
		"MaxHolders":  distlock.MaxHolders(2),
		"HoldAtLeast": distlock.HoldAtLeast(time.Second),
		"MaxBatch(0)": distlock.MaxBatch(0),
		"Wait(-1s)":   distlock.Wait(-time.Second),
	} {
		wantPanic(t, text, func() { distlock.WrapBatch(l, always(product), negate, opt) })
	}
	wantPanic(t, "one is nil", func() { distlock.WrapBatch[int, int](l, always(product), nil) })
	for key, want := range map[distlock.Key]error{
		{}:                        distlock.ErrInvalidKey,
		product.Once(time.Second): distlock.ErrInvalidOption,
		product.Shared():          distlock.ErrInvalidOption,
		distlock.All(product, other.MaxHolders(2)): distlock.ErrInvalidOption,
	} {
		_, err := distlock.WrapBatch(l, always(key), negate)(t.Context(), 1)
		wantErr(t, err, want)
	}
	wantErr(t, l.Do(t.Context(), product, nothing, distlock.MaxBatch(2)), distlock.ErrInvalidOption, "WrapBatch")
}
