// Package keyfunc picks a lock's key out of a request or a function's arguments.
//
// A [Value] selects one thing, such as a path parameter or a field. [Of] makes one
// lock of several Values, and [Each] one lock for each:
//
//	keyfunc.Of(Stock, keyfunc.Path("id"))
//	keyfunc.Each(Account, keyfunc.Query("from"), keyfunc.Query("to"))
//
// [All] joins such selectors, and [Shared], [Exclusive] and [MaxHolders] give one a
// mode of its own:
//
//	keyfunc.All(keyfunc.MaxHolders(3, perTenant), perProduct)
//
// Input that is missing or ambiguous gives an invalid key, never a default one.
// A mistake that shows when a selector is built, such as a bad scope, panics.
package keyfunc

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
)

// Value selects one value from the input of a handler or function. The text of
// its error is shown to the caller.
type Value[T any] func(context.Context, T) (any, error)

// ErrMiswired marks an invalid key that is the program's fault and not its
// caller's, such as a path parameter that the route does not have, or a selector
// that panics. The adapters log it and answer with an internal error.
var ErrMiswired = errors.New("the selector is miswired")

// Of returns the selector of one lock for the tuple of values.
func Of[T any](s distlock.Scope, first Value[T], rest ...Value[T]) distlock.KeyFunc[T] {
	return combine(s, tuple, append([]Value[T]{first}, rest...))
}

// Each returns the selector of a set with one lock for each value, or for each
// element of a value that is a slice or an array.
func Each[T any](s distlock.Scope, first Value[T], rest ...Value[T]) distlock.KeyFunc[T] {
	return combine(s, set, append([]Value[T]{first}, rest...))
}

// Fixed returns the selector that gives key whatever the input. It panics if key
// is invalid.
func Fixed[T any](key distlock.Key) distlock.KeyFunc[T] {
	must(key.Err())
	return func(context.Context, T) distlock.Key { return key }
}

// keyMaker is tuple or set.
type keyMaker func(distlock.Scope, []any) distlock.Key

func combine[T any](s distlock.Scope, makeKey keyMaker, selectors []Value[T]) distlock.KeyFunc[T] {
	must(s.Err())
	if slices.ContainsFunc(selectors, func(v Value[T]) bool { return v == nil }) {
		panic("distlock: a keyfunc.Value is nil")
	}
	return Recover(func(ctx context.Context, input T) distlock.Key {
		values := make([]any, len(selectors))
		for i, selector := range selectors {
			var err error
			if values[i], err = selector(ctx, input); err != nil {
				return distlock.InvalidKey(err)
			}
		}
		return makeKey(s, values)
	})
}

func tuple(s distlock.Scope, values []any) distlock.Key { return s.Key(values[0], values[1:]...) }

func set(s distlock.Scope, values []any) distlock.Key {
	var members []any
	for _, value := range values {
		list := reflect.Indirect(reflect.ValueOf(value))
		if !list.IsValid() || !keyenc.IsList(list.Type()) {
			members = append(members, value)
			continue
		}
		// One past the limit is enough for Each to refuse the set.
		for i := range min(list.Len(), keyenc.MaxKeys+1) {
			members = append(members, list.Index(i).Interface())
		}
	}
	return distlock.Each(s, members...)
}

// checkMember reports why set could never use a value of type t.
func checkMember(t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if keyenc.IsList(t) {
		t = t.Elem()
	}
	return keyenc.CheckType(t)
}

func mustSelect[T, V any](selector string, get func(T) V) {
	if get == nil {
		panic("distlock: keyfunc." + selector + " needs a function")
	}
	if err := checkMember(reflect.TypeFor[V]()); err != nil {
		panic(fmt.Errorf("distlock: keyfunc.%s: %w", selector, err))
	}
}

func mustHaveKeys[T any](function string, keys ...distlock.KeyFunc[T]) {
	if slices.ContainsFunc(keys, func(key distlock.KeyFunc[T]) bool { return key == nil }) {
		panic("distlock: keyfunc." + function + " was given a nil key")
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
