package keyenc

import (
	"database/sql/driver"
	"encoding"
	"fmt"
	"reflect"
	"time"
)

// form is the way in which a type's values become text.
type form int

const (
	noForm form = iota
	stringForm
	numberForm
	intForm
	uintForm
	boolForm
	instantForm
	namedTimeForm
	marshalerForm
	bytesForm
	uuidForm
	sqlNullForm
	valuerForm
)

// instant is time.Time, and any type that embeds it.
type instant interface{ UTC() time.Time }

// number is json.Number, and its copies in other JSON libraries.
type number interface {
	Int64() (int64, error)
	Float64() (float64, error)
}

// formOf classifies a type that is not a pointer or an interface. The order is
// part of the wire format. Strings, integers and bools come first, so that giving
// an id type a MarshalText method does not move its locks, and a Value method
// counts only where nothing else does.
func formOf(t reflect.Type) form {
	switch kind := t.Kind(); {
	case kind == reflect.String && t.Implements(reflect.TypeFor[number]()):
		return numberForm
	case kind == reflect.String:
		return stringForm
	case reflect.Int <= kind && kind <= reflect.Int64:
		return intForm
	case reflect.Uint <= kind && kind <= reflect.Uint64:
		return uintForm
	case kind == reflect.Bool:
		return boolForm
	case t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return namedTimeForm
	case t.Implements(reflect.TypeFor[instant]()):
		return instantForm
	case hasMethods[encoding.TextMarshaler](t):
		return marshalerForm
	case isByteSlice(t):
		return bytesForm
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() == uuidSize:
		return uuidForm
	case kind != reflect.Struct || !hasMethods[driver.Valuer](t):
		return noForm
	case t.PkgPath() == "database/sql":
		return sqlNullForm
	}
	return valuerForm
}

// hasMethods reports whether a variable of type t has the methods of interface I.
func hasMethods[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) || t.Implements(reflect.TypeFor[I]())
}

func isByteSlice(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// IsList reports whether t is a slice or array of values, and not itself one.
func IsList(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && formOf(t) == noForm
}

// CheckType reports why no value of type t can be part of a key. An interface
// type passes, since only its values can tell.
func CheckType(t reflect.Type) error {
	for range maxDepth {
		switch {
		case t.Kind() == reflect.Interface:
			return nil
		case t.Kind() == reflect.Pointer:
			t = t.Elem()
		case formOf(t) == sqlNullForm:
			t = t.Field(0).Type
		case formOf(t) == noForm:
			return refusal(t)
		default:
			return checkEmbeddedTypes(t)
		}
	}
	return refusal(t)
}

const floatAdvice = "select an integer or a string, since equal amounts can differ as floats"

func refusal(t reflect.Type) error {
	advice := "select a string, an integer, a UUID or a time"
	switch t.Kind() {
	case reflect.Float32, reflect.Float64:
		advice = floatAdvice
	case reflect.Struct:
		advice = "select the field that identifies it"
	case reflect.Map:
		advice = "select the entry that identifies it"
	case reflect.Slice, reflect.Array:
		advice = "select one element, or use Each for one lock per element"
	default:
	}
	return fmt.Errorf("a %s %w: %s", t, ErrUnfit, advice)
}
