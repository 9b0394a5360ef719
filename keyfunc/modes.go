package keyfunc

import (
	"context"
	"reflect"
	"slices"

	"github.com/distlock/distlock"
)

// All returns the selector of the set of all the keys' locks, as [distlock.All]
// makes it. Each keeps its own mode:
//
//	keyfunc.All(keyfunc.MaxHolders(3, perTenant), perProduct)
func All[T any](first distlock.KeyFunc[T], rest ...distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	selectors := append([]distlock.KeyFunc[T]{first}, rest...)
	mustHaveKeys("All", selectors...)
	return func(ctx context.Context, input T) distlock.Key {
		keys := make([]distlock.Key, len(selectors))
		for i, selector := range selectors {
			// A later selector may count on what an earlier one has checked.
			if keys[i] = selector(ctx, input); keys[i].Err() != nil {
				return keys[i]
			}
		}
		return distlock.All(keys...)
	}
}

// Shared returns key with its locks taken as read locks. See [distlock.Key.Shared].
func Shared[T any](key distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	return withMode("Shared", key, distlock.Key.Shared)
}

// Exclusive returns key with its locks taken alone, whatever mode the guard or a
// set around it has. See [distlock.Key.Exclusive].
func Exclusive[T any](key distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	return withMode("Exclusive", key, distlock.Key.Exclusive)
}

// MaxHolders returns key with each of its locks a semaphore for n callers. See
// [distlock.Key.MaxHolders]. It panics if n makes no sense.
func MaxHolders[T any](n int, key distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	return withMode("MaxHolders", key, maxHolders(n))
}

// AllArgs is [All] for the selectors of [distlock.WrapArgs].
func AllArgs(first distlock.ArgSelector, rest ...distlock.ArgSelector) distlock.ArgSelector {
	return joinArgs("AllArgs", distlock.All, append([]distlock.ArgSelector{first}, rest...)...)
}

// SharedArgs is [Shared] for the selectors of [distlock.WrapArgs].
func SharedArgs(key distlock.ArgSelector) distlock.ArgSelector {
	return argsWithMode("SharedArgs", key, distlock.Key.Shared)
}

// ExclusiveArgs is [Exclusive] for the selectors of [distlock.WrapArgs].
func ExclusiveArgs(key distlock.ArgSelector) distlock.ArgSelector {
	return argsWithMode("ExclusiveArgs", key, distlock.Key.Exclusive)
}

// MaxHoldersArgs is [MaxHolders] for the selectors of [distlock.WrapArgs].
func MaxHoldersArgs(n int, key distlock.ArgSelector) distlock.ArgSelector {
	return argsWithMode("MaxHoldersArgs", key, maxHolders(n))
}

// mode gives a Key's locks a mode.
type mode func(distlock.Key) distlock.Key

func maxHolders(n int) mode {
	must(distlock.CheckOptions(distlock.MaxHolders(n)))
	return func(key distlock.Key) distlock.Key { return key.MaxHolders(n) }
}

func withMode[T any](function string, key distlock.KeyFunc[T], apply mode) distlock.KeyFunc[T] {
	mustHaveKeys(function, key)
	return func(ctx context.Context, input T) distlock.Key { return apply(key(ctx, input)) }
}

func argsWithMode(function string, key distlock.ArgSelector, apply mode) distlock.ArgSelector {
	return joinArgs(function, func(keys ...distlock.Key) distlock.Key { return apply(keys[0]) }, key)
}

// joinArgs returns the selector of what join makes of the selectors' keys.
func joinArgs(function string, join func(...distlock.Key) distlock.Key, selectors ...distlock.ArgSelector) distlock.ArgSelector {
	if slices.ContainsFunc(selectors, func(key distlock.ArgSelector) bool { return key == nil }) {
		panic("distlock: keyfunc." + function + " was given a nil key")
	}
	return func(params []reflect.Type) (func([]reflect.Value) distlock.Key, error) {
		bound := make([]func([]reflect.Value) distlock.Key, len(selectors))
		for i, selector := range selectors {
			var err error
			if bound[i], err = selector(params); err != nil {
				return nil, err
			}
		}
		return func(args []reflect.Value) distlock.Key {
			keys := make([]distlock.Key, len(bound))
			for i, keyOf := range bound {
				keys[i] = keyOf(args)
			}
			return join(keys...)
		}, nil
	}
}
