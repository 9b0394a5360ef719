package keyenc

import (
	"bytes"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// maxDepth bounds a chain of pointers or of wrappers, which may lead back to itself.
const maxDepth = 8

// These mark the reasons that name Go types or quote their methods, and so are not for clients.
var (
	// ErrPanicked says that a value's method panicked, which is the program's fault.
	ErrPanicked = errors.New("panicked")
	// ErrUnfit says that a value's type, or what its method returns, will not do.
	ErrUnfit = errors.New("cannot name a lock")
)

var (
	errNil     = errors.New("it is nil")
	errNull    = errors.New("it is NULL")
	errTooDeep = errors.New("it wraps itself, or is wrapped too many times")
	errVaries  = fmt.Errorf("it %w, since its Value method gives another result at each call, as an encrypted column's does: select the plain value", ErrUnfit)
)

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
	return appendRecovering(dst, reflect.ValueOf(value))
}

// appendRecovering turns a panic in one of the value's methods into an error.
func appendRecovering(dst []byte, v reflect.Value) (_ []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a method of %s %w: %v", v.Type(), ErrPanicked, cause)
		}
	}()
	id, f, err := unwrap(v)
	if err != nil {
		return nil, err
	}
	return appendReflected(dst, id, f)
}

// unwrap returns the id inside any pointers and database wrappers around it.
func unwrap(v reflect.Value) (_ reflect.Value, _ form, err error) {
	for range maxDepth {
		v = indirect(v)
		if !v.IsValid() {
			return v, noForm, errNil
		}
		f := formOf(v.Type())
		if err = checkValue(v, f, 0); err != nil {
			return v, f, err
		}
		switch f {
		case sqlNullForm:
			// Its Value method would fail on ids that SQL has no type for.
			v = v.Field(0)
		case valuerForm:
			if v, err = databaseValue(v); err != nil {
				return v, f, err
			}
		default:
			return v, f, nil
		}
	}
	return v, noForm, errTooDeep
}

// databaseValue returns what a driver.Valuer would be stored as.
func databaseValue(v reflect.Value) (reflect.Value, error) {
	valuer := as[driver.Valuer](v)
	value, err := valuer.Value()
	if err != nil {
		return v, fmt.Errorf("it %w, since its Value method failed: %w", ErrUnfit, err)
	}
	if value == nil || v.IsZero() && spellsNull(fmt.Appendf(nil, "%s", value)) { // as an empty JSON column does
		return v, errNull
	}
	if again, _ := valuer.Value(); !reflect.DeepEqual(value, again) {
		return v, errVaries
	}
	// Two snapshots of one entity would be two locks. A nullable wrapper only passes its text on.
	if _, nullable := v.Type().FieldByName("Valid"); !nullable && isJSONObject(value) {
		return v, errors.New("it is a document that is stored as JSON: select its id")
	}
	// pgtype.Numeric is stored as text, in which 42, 42.0 and 42.00 all differ.
	if text, ok := value.(string); ok && addressable(v).Addr().MethodByName("Float64Value").IsValid() {
		err = checkInteger(text)
	}
	return reflect.ValueOf(value), err
}

func isJSONObject(value driver.Value) bool {
	switch value := value.(type) {
	case string:
		return strings.HasPrefix(value, `{"`)
	case []byte:
		return bytes.HasPrefix(value, []byte(`{"`)) && json.Valid(value) // an id's bytes may start so too
	}
	return false
}

func appendReflected(dst []byte, v reflect.Value, f form) ([]byte, error) {
	switch f {
	case numberForm:
		if err := checkInteger(v.String()); err != nil {
			return nil, err
		}
		fallthrough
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
		return appendMarshaled(dst, v)
	case bytesForm:
		return appendBytes(dst, v)
	case uuidForm:
		return appendUUID(dst, addressable(v).Bytes()), nil
	default:
		return nil, refusal(v.Type())
	}
}

func appendMarshaled(dst []byte, v reflect.Value) ([]byte, error) {
	text, err := as[encoding.TextMarshaler](v).MarshalText()
	switch {
	case err != nil:
		return nil, fmt.Errorf("it %w, since its MarshalText failed: %w", ErrUnfit, err)
	case len(text) > MaxSize:
		return nil, ErrTooLong
	}
	return appendText(dst, string(text))
}

func appendBytes(dst []byte, v reflect.Value) ([]byte, error) {
	type rawJSON interface{ MarshalJSON() ([]byte, error) }
	switch b := v.Bytes(); {
	case spellsNull(b) && hasMethods[rawJSON](v.Type()):
		return nil, errNull
	case len(b) == uuidSize && !isText(b):
		return appendUUID(dst, b), nil
	default:
		return appendText(dst, string(b))
	}
}

// spellsNull reports whether text is how types write that they have no value.
func spellsNull(text []byte) bool {
	text = bytes.TrimSpace(text)
	return bytes.EqualFold(text, []byte("null")) || string(text) == "<nil>"
}

// checkInteger refuses the text of a number that has a fraction or an exponent.
func checkInteger(text string) error {
	if len(text) > MaxSize {
		return ErrTooLong
	}
	if strings.ContainsFunc(strings.TrimLeft(strings.TrimSpace(text), "+-"), isNotDigit) {
		return fmt.Errorf("the number %.40q cannot name a lock: %s", text, floatAdvice)
	}
	return nil
}

// indirect follows pointers and interfaces. A nil one gives the zero Value.
func indirect(v reflect.Value) reflect.Value {
	for i := 0; (v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface) && i < maxDepth; i++ {
		v = v.Elem()
	}
	return v
}

// as returns v as the interface I, whose methods may take a pointer.
func as[I any](v reflect.Value) I {
	methods, _ := reflect.TypeAssert[I](addressable(v).Addr())
	return methods
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
