package keyfunc

import (
	"fmt"
	"reflect"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
)

// Args selects one lock for the tuple of arguments at the given positions, for
// [distlock.WrapArgs]. Position 0 is the first argument after the context.
// WrapArgs panics if a position is out of range or its type cannot be a value.
func Args(s distlock.Scope, first int, rest ...int) distlock.ArgSelector {
	return selectArgs(s, tuple, keyenc.CheckType, append([]int{first}, rest...))
}

// EachArg is like [Args], but selects a set with one lock for each argument, or
// for each element of one that is a slice, an array or variadic.
func EachArg(s distlock.Scope, first int, rest ...int) distlock.ArgSelector {
	return selectArgs(s, set, checkMember, append([]int{first}, rest...))
}

func selectArgs(s distlock.Scope, makeKey keyMaker, check func(reflect.Type) error, positions []int) distlock.ArgSelector {
	must(s.Err())
	return func(params []reflect.Type) (func([]reflect.Value) distlock.Key, error) {
		for _, at := range positions {
			if at < 0 || at >= len(params) {
				return nil, fmt.Errorf("argument %d is out of range: it has %d after the context, counted from 0", at, len(params))
			}
			if err := check(params[at]); err != nil {
				return nil, fmt.Errorf("argument %d: %w", at, err)
			}
		}
		return func(args []reflect.Value) distlock.Key {
			values := make([]any, len(positions))
			for i, at := range positions {
				values[i] = args[at].Interface()
			}
			return makeKey(s, values)
		}, nil
	}
}
