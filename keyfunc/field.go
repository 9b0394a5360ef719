package keyfunc

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
)

var errNilInput = fmt.Errorf("%w: there is no input to take a field from", ErrMiswired)

// Field selects what get returns, typically a field of a request message:
//
//	keyfunc.Field((*pb.BuyRequest).GetProductId)
//
// The key is invalid if the input is nil, or if get meets a nil pointer or a short
// slice on its way. Field panics if a V can be neither a value nor a list of them.
func Field[T, V any](get func(T) V) Value[T] {
	mustSelect("Field", get)
	return func(_ context.Context, input T) (any, error) {
		// A generated getter would turn nil into 0, and every caller's key into one.
		if v := reflect.ValueOf(input); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, errNilInput
		}
		return reach(get, input)
	}
}

// reach calls get, which runs before the handler has checked the input. A part
// that the caller left out must not bring a server down.
func reach[T, V any](get func(T) V, input T) (value any, err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("the field that names the lock is missing: %w", fault)
		default:
			panic(fault)
		}
	}()
	return get(input), nil
}
