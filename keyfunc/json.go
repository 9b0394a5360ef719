package keyfunc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/distlock/distlock/internal/keyenc"
)

var (
	errNoJSON      = errors.New("the body is empty, and should be JSON")
	errByteOrder   = errors.New("the body starts with a byte order mark: send JSON as plain UTF-8")
	errMissingJSON = errors.New("the JSON field that names the lock is missing or null")
)

// JSON decodes the request's body into a T and selects what get returns. The body
// is read as by [Body], and left to the handler.
//
// Let T be the type that the handler decodes into. Types differ over a body such
// as {"id":1,"ID":2}, and the lock must be for the id that the handler sees.
//
// The key is invalid if the body is not exactly one JSON value, or if the selected
// struct field, or an object or array on the way to it, is missing or null. Any
// other panic in get is a [*PanicError]. JSON panics if a V can be neither a value
// nor a list of them.
func JSON[T, V any](get func(T) V) Value[*http.Request] {
	mustSelect("JSON", get)
	isSound := sync.OnceValue(func() bool { return readsAFullDocument(get) })
	return func(_ context.Context, r *http.Request) (any, error) {
		body, err := Body(r)
		if err != nil {
			return nil, err
		}
		var doc T
		if err := decode(body, &doc); err != nil {
			return nil, err
		}
		value, reached := reach(get, doc)
		if !reached && !isSound() {
			value = get(doc) // the body is not to blame, so let the panic be seen
		}
		selected := reflect.Indirect(reflect.ValueOf(value))
		if !selected.IsValid() || hasZero(selected) && !wasSent(body, get, value) {
			return nil, errMissingJSON
		}
		return value, nil
	}
}

// reach calls get, and reports false if that meets a run-time fault, as it does at
// an object that the body leaves out.
func reach[T, V any](get func(T) V, doc T) (value any, reached bool) {
	defer func() {
		switch fault := recover().(type) {
		case nil, runtime.Error:
		default:
			panic(fault)
		}
	}()
	return get(doc), true
}

// readsAFullDocument tells a getter that fails for want of a part of the body from
// one that would fail whatever was sent. In doubt it trusts the getter.
func readsAFullDocument[T, V any](get func(T) V) bool {
	const depth = 5 // a type may contain itself
	var doc T
	if isFull := fillGaps(reflect.ValueOf(&doc).Elem(), depth); !isFull {
		return true
	}
	_, reached := reach(get, doc)
	return reached
}

// fillGaps gives each pointer a value and each slice some elements, through depth of
// them. It reports false at a map or an interface, whose contents only a body can tell.
func fillGaps(v reflect.Value, depth int) bool {
	const elements = 16
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			if !fillGaps(field, depth) {
				return false
			}
		}
	case depth == 0 || !v.CanSet():
	case kind == reflect.Map || kind == reflect.Interface:
		return false
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fillGaps(v.Elem(), depth-1)
	case kind == reflect.Slice || kind == reflect.Array:
		element := reflect.New(v.Type().Elem()).Elem()
		if !fillGaps(element, depth-1) {
			return false
		}
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), elements, elements))
		}
		for i := range v.Len() {
			v.Index(i).Set(element)
		}
	}
	return true
}

func decode(body []byte, doc any) error {
	err := json.Unmarshal(body, doc)
	if err == nil {
		return nil
	}
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return errNoJSON
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		return errByteOrder
	case isMismatch:
		return describeMismatch(mismatch)
	case isSyntax:
		return fmt.Errorf("the body is not the JSON expected: %w", syntax)
	default:
		return fieldError{err}
	}
}

// fieldError is the failure of a field's own decoding, as of a time or a ",string". It
// keeps its cause out of its text, since such causes name Go types.
type fieldError struct{ cause error }

func (fieldError) Error() string {
	return "a field of the JSON body has a value that is not valid for it"
}
func (e fieldError) Unwrap() error { return e.cause }

// describeMismatch leaves out the Go types that encoding/json would show the client.
func describeMismatch(mismatch *json.UnmarshalTypeError) error {
	if mismatch.Field == "" {
		return fmt.Errorf("the body is the wrong kind of JSON: %s", mismatch.Value)
	}
	// The path's earlier steps include the names of embedded structs.
	field := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
	return fmt.Errorf("the JSON field %q has the wrong type or is out of range: %s", field, mismatch.Value)
}

// hasZero reports whether v, or an element of it, is what a missing field leaves.
func hasZero(v reflect.Value) bool {
	if !keyenc.IsList(v.Type()) {
		return v.IsZero()
	}
	for i := range v.Len() {
		if v.Index(i).IsZero() {
			return true
		}
	}
	return false
}

// wasSent tells a zero that the client sent from a field that it left out, for
// which the handler may have a default of its own. It decodes the body over a
// document without zeros: only a zero that was sent comes back.
func wasSent[T, V any](body []byte, get func(T) V, value any) bool {
	var doc T
	if json.Unmarshal(body, &doc) != nil {
		return false
	}
	replaceZeros(reflect.ValueOf(&doc).Elem())
	if json.Unmarshal(body, &doc) != nil {
		return false
	}
	again, reached := reach(get, doc)
	return reached && reflect.DeepEqual(again, value)
}

func replaceZeros(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		replaceZeros(v.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		for i := range v.Len() {
			replaceZeros(v.Index(i))
		}
	case kind == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for field, value := range v.Fields() {
			if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				replaceZeros(value)
			}
		}
	case !v.CanSet() || !v.IsZero():
	case kind == reflect.Struct:
		v.Set(reflect.ValueOf(time.Unix(1, 0)))
	case kind == reflect.String:
		v.SetString("1")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	}
}
