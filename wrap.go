package distlock

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/distlock/distlock/internal/callsite"
)

// Call is Do for a function with a result. The result is returned even beside
// ErrLost, and is the zero value if fn did not run.
func Call[R any](ctx context.Context, l *Locker, key Key, fn func(context.Context) (R, error), opts ...Option) (R, error) {
	var value R
	err := l.do(ctx, key, func(ctx context.Context) (err error) {
		value, err = fn(ctx)
		return err
	}, opts, callsite.Of(fn))
	return value, err
}

// Wrap returns fn guarded by the lock that key picks from its argument. The
// result behaves as Call does. Wrap panics if an argument is nil or an option
// makes no sense.
func Wrap[A, R any](l *Locker, key KeyFunc[A], fn func(context.Context, A) (R, error), opts ...Option) func(context.Context, A) (R, error) {
	opts = checkWiring("Wrap", l == nil || key == nil || fn == nil, opts)
	return func(ctx context.Context, arg A) (R, error) {
		return Call(ctx, l, key(ctx, arg), func(ctx context.Context) (R, error) { return fn(ctx, arg) }, opts...)
	}
}

// ArgSelector picks a Key out of a function's arguments, for WrapArgs. It is given
// the types of the parameters after the context, and returns what makes a Key of
// their values, or why it cannot. See keyfunc.Args and keyfunc.EachArg.
type ArgSelector func(params []reflect.Type) (func(args []reflect.Value) Key, error)

// WrapArgs is Wrap for a function of any shape that takes a context first and
// returns an error last. It uses reflection. It panics if fn has another shape, if
// key does not fit its parameters, or if an option makes no sense.
func WrapArgs[F any](l *Locker, key ArgSelector, fn F, opts ...Option) F {
	target := reflect.ValueOf(fn)
	opts = checkWiring("WrapArgs", l == nil || key == nil || !target.IsValid() || target.Kind() == reflect.Func && target.IsNil(), opts)
	shape := target.Type()
	keyOf, err := bindArgs(key, shape)
	if err != nil {
		panic(fmt.Errorf("distlock: WrapArgs cannot guard a %v: %w", shape, err))
	}
	call := target.Call
	if shape.IsVariadic() {
		call = target.CallSlice
	}
	last := shape.NumOut() - 1
	wrapped, _ := reflect.TypeAssert[F](reflect.MakeFunc(shape, func(args []reflect.Value) []reflect.Value {
		ctx, _ := reflect.TypeAssert[context.Context](args[0])
		results, err := Call(ctx, l, keyOf(args[1:]), func(ctx context.Context) ([]reflect.Value, error) {
			args[0] = reflect.ValueOf(&ctx).Elem()
			results := call(args)
			err, _ := reflect.TypeAssert[error](results[last])
			return results, err
		}, opts...)
		if results == nil {
			for result := range shape.Outs() {
				results = append(results, reflect.Zero(result))
			}
		}
		if err != nil {
			results[last] = reflect.ValueOf(err)
		}
		return results
	}))
	return wrapped
}

func bindArgs(key ArgSelector, shape reflect.Type) (func([]reflect.Value) Key, error) {
	switch {
	case shape.Kind() != reflect.Func:
		return nil, errors.New("it is not a function")
	case shape.NumIn() == 0 || shape.In(0) != reflect.TypeFor[context.Context]():
		return nil, errors.New("its first parameter must be a context.Context, which tells it of a loss")
	case shape.NumOut() == 0 || shape.Out(shape.NumOut()-1) != reflect.TypeFor[error]():
		return nil, errors.New("its last result must be an error, which tells the caller of a refusal")
	}
	return key(slices.Collect(shape.Ins())[1:])
}

// checkWiring panics at a mistake, and returns a copy of opts for a guard to keep.
// Its calls are shown as the line that made it.
func checkWiring(guard string, hasNil bool, opts []Option) []Option {
	if hasNil {
		panic("distlock: " + guard + " needs a Locker, a key and a function, and one is nil")
	}
	if err := CheckOptions(opts...); err != nil {
		panic(err)
	}
	return append([]Option{CalledFrom(2)}, opts...)
}
