package keyenc

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

var errNil = errors.New("it is nil")

// instant is time.Time, and any type that embeds it.
type instant interface{ UTC() time.Time }

// form is the way in which a type's values become text.
type form int

const (
	noForm form = iota
	stringForm
	intForm
	uintForm
	boolForm
	instantForm
	namedTimeForm
	marshalerForm
	bytesForm
	uuidForm
)

// formOf classifies a type that is not a pointer or an interface. Strings,
// integers and bools come before marshalers, so that giving an id type a
// MarshalText method does not move its locks.
func formOf(t reflect.Type) form {
	switch kind := t.Kind(); {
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
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return marshalerForm
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return bytesForm
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() == uuidSize:
		return uuidForm
	}
	return noForm
}

// maxIndirection stops a pointer that leads back to itself.
const maxIndirection = 8

// CheckType reports why no value of type t can be part of a key. An interface
// type passes, since only its values can tell.
func CheckType(t reflect.Type) error {
	for i := 0; t.Kind() == reflect.Pointer && i < maxIndirection; i++ {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface || formOf(t) != noForm {
		return nil
	}
	return refusal(t)
}

func refusal(t reflect.Type) error {
	advice := "select a string, an integer, a UUID or a time"
	switch t.Kind() {
	case reflect.Float32, reflect.Float64:
		advice = "select an integer or a string, since equal amounts can differ as floats"
	case reflect.Struct:
		advice = "select the field that identifies it"
	case reflect.Map:
		advice = "select the entry that identifies it"
	case reflect.Slice, reflect.Array:
		advice = "select one element, or use Each for one lock per element"
	default:
	}
	return fmt.Errorf("a %s cannot name a lock: %s", t, advice)
}

// IsList reports whether t is a slice or array of values, and not itself one.
func IsList(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && formOf(t) == noForm
}

// AppendValue appends the canonical text of value to dst.
func AppendValue(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) { // the usual types skip reflection
	case string:
		return appendText(dst, v)
	case int:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case int64:
		return strconv.AppendInt(dst, v, 10), nil
	}
	v := reflect.ValueOf(value)
	for i := 0; (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && i < maxIndirection; i++ {
		v = v.Elem()
	}
	if !v.IsValid() {
		return nil, errNil
	}
	return appendReflected(dst, v)
}

func appendReflected(dst []byte, v reflect.Value) ([]byte, error) {
	switch formOf(v.Type()) {
	case stringForm:
		return appendText(dst, v.String())
	case intForm:
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case uintForm:
		return strconv.AppendUint(dst, v.Uint(), 10), nil
	case boolForm:
		return strconv.AppendBool(dst, v.Bool()), nil
	case namedTimeForm:
		v = v.Convert(reflect.TypeFor[time.Time]())
		fallthrough
	case instantForm:
		t, _ := reflect.TypeAssert[instant](v)
		return t.UTC().AppendFormat(dst, time.RFC3339Nano), nil
	case marshalerForm:
		marshaler, _ := reflect.TypeAssert[encoding.TextMarshaler](addressable(v).Addr())
		text, err := marshaler.MarshalText()
		if err != nil {
			return nil, fmt.Errorf("its MarshalText failed: %w", err)
		}
		return appendText(dst, string(text))
	case bytesForm:
		if v.Len() != uuidSize || isText(v.Bytes()) {
			return appendText(dst, string(v.Bytes()))
		}
		return appendUUID(dst, v.Bytes()), nil
	case uuidForm:
		return appendUUID(dst, addressable(v).Bytes()), nil
	default:
		return nil, refusal(v.Type())
	}
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
