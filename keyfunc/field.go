package keyfunc

import (
	"context"
	"fmt"
	"reflect"
)

var errNilInput = fmt.Errorf("%w: there is no input to take a field from", ErrMiswired)

// Field selects what get returns, typically a field of a request message:
//
//	keyfunc.Field((*pb.BuyRequest).GetProductId)
//
// A nil input, or a panic in get, is the program's mistake: the key is invalid, and
// matches [ErrMiswired]. To blame the caller for a part that it left out, have get
// return a nil pointer or an empty string. Field panics if a V can be neither a
// value nor a list of them.
func Field[T, V any](get func(T) V) Value[T] {
	mustSelect("Field", get)
	return func(_ context.Context, input T) (any, error) {
		// A generated getter would turn nil into 0, and every caller's key into one.
		if v := reflect.ValueOf(input); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, errNilInput
		}
		return get(input), nil
	}
}
