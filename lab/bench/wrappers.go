package main

import (
	"context"
	"errors"

	"github.com/distlock/distlock"
)

// plainWrap is distlock's own Wrap. It runs only where a target names it.
const plainWrap = "Wrap"

// wrapperRows show what WrapBatch costs where there is nobody to batch.
func wrapperRows(fresh workload) []row {
	const noPeer = "^$"
	fresh.WrapBatch = true
	nearWrap := []target{{rate, plainWrap, 0.9}}
	return []row{
		{id: "batch-lone", workload: fresh.by(1, 1), peers: noPeer, targets: nearWrap},
		{id: "batch-new", workload: fresh, peers: noPeer, targets: nearWrap},
	}
}

// A task is the argument of a wrapped function.
type task struct {
	key  int64
	body func(context.Context) error
}

type taskFunc = func(context.Context, task) (struct{}, error)

func taskKey(_ context.Context, t task) distlock.Key { return scope.Key(t.key) }

func openWrap(j job) (locker, error) {
	return openWrapper(j, func(locks *distlock.Locker) taskFunc {
		return distlock.Wrap(locks, taskKey, func(ctx context.Context, t task) (struct{}, error) { return struct{}{}, t.body(ctx) })
	})
}

func openWrapBatch(j job) (locker, error) {
	return openWrapper(j, func(locks *distlock.Locker) taskFunc {
		return distlock.WrapBatch(locks, taskKey, func(ctx context.Context, tasks []task) ([]distlock.Result[struct{}], error) {
			results := make([]distlock.Result[struct{}], len(tasks))
			for i, t := range tasks {
				results[i].Err = t.body(ctx)
			}
			return results, nil
		})
	})
}

func openWrapper(j job, wrap func(*distlock.Locker) taskFunc) (locker, error) {
	locks, closeBackend, err := openLocker(j.URL)
	if err != nil {
		return locker{}, err
	}
	call := wrap(locks)
	return locker{close: closeBackend, do: func(ctx context.Context, key int64, body func(context.Context) error) error {
		_, err := call(ctx, task{key, body})
		if errors.Is(err, distlock.ErrBusy) {
			return errTimeout
		}
		return err
	}}, nil
}
