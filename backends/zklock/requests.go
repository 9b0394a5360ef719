package zklock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
)

const maxPipelined = 64

// pipeline calls request for 0 to n-1, several at a time. A Conn's calls block,
// so it takes a goroutine to keep each request in flight.
func pipeline(n int, request func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			request(i)
		}
	}
	var helpers sync.WaitGroup
	for range min(n, maxPipelined) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// within gives a context to calls that take none. One that is left behind returns
// when the server answers or the session is given up.
func within[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

// ignore returns err, unless it is one of the harmless errors.
func ignore(err error, harmless ...error) error {
	if isAny(err, harmless...) {
		return nil
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// firstRejected returns the index of the operation that failed a Multi, or -1.
func firstRejected(results []zk.MultiResponse) int {
	return slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil })
}

// isRefusal reports whether to try again would be of no use.
func isRefusal(err error) bool {
	return isAny(err, zk.ErrNoAuth, zk.ErrInvalidACL, zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments)
}

// explain marks a refusal as such, and names its likely cause.
func explain(err error) error {
	switch {
	case errors.Is(err, zk.ErrNoAuth):
		return fmt.Errorf("%w: the user name or password is wrong, or the node's ACL denies it: %w", driver.ErrRefused, err)
	case isRefusal(err):
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}
