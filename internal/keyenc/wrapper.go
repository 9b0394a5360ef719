package keyenc

import (
	"bytes"
	"database/sql/driver"
	"encoding"
	"fmt"
	"math/big"
	"reflect"
)

// A struct names a lock through a method: UTC, MarshalText or Value. That goes
// wrong if the struct stands for no value, since all such would share one lock,
// or if the method belongs to an embedded field and so ignores the other fields.

// checkValue reports why v must not be turned into text in form f.
func checkValue(v reflect.Value, f form, depth int) error {
	switch {
	case f == stringForm || f == intForm || f == uintForm:
		return nil
	case depth == maxDepth:
		return errTooDeep
	case isHuge(v):
		return ErrTooLong
	case v.Kind() == reflect.Struct && f != noForm && f != namedTimeForm:
		if err := checkStruct(v, f, depth); err != nil {
			return err
		}
	}
	if f == marshalerForm && v.IsZero() && spellsNull(textOf(v)) {
		return errNull
	}
	return nil
}

func checkStruct(v reflect.Value, f form, depth int) error {
	for i := range v.NumField() {
		if lendsMethod(v.Type().Field(i), f) {
			if err := checkEmbedded(addressable(v), i, f, depth); err != nil {
				return err
			}
		}
	}
	if isNull(v, f) {
		return errNull
	}
	return nil
}

// checkEmbedded checks field i, from which v may have the method of form f.
func checkEmbedded(v reflect.Value, i int, f form, depth int) error {
	// NewAt lets the field's methods be called even if its type is unexported.
	inner := indirect(reflect.NewAt(v.Field(i).Type(), v.Field(i).Addr().UnsafePointer()))
	if !inner.IsValid() {
		return fmt.Errorf("it %w, since its field %s is nil", ErrUnfit, v.Type().Field(i).Name)
	}
	if err := checkValue(inner, f, depth+1); err != nil {
		return err
	}
	for _, other := range otherFields(v.Type(), i) {
		// Reflection does not say whether a struct overrides MarshalText, as many
		// do. It does not if another field is set and makes no difference.
		if f != marshalerForm || !v.FieldByIndex(other.Index).IsZero() && bytes.Equal(textOf(v), textOf(inner)) {
			return hiddenFieldError(v.Type(), i, other)
		}
	}
	return nil
}

// checkEmbeddedTypes is the part of checkEmbedded that needs no value.
func checkEmbeddedTypes(t reflect.Type) error {
	f := formOf(t)
	if t.Kind() != reflect.Struct || f == marshalerForm {
		return nil
	}
	for i := range t.NumField() {
		if others := otherFields(t, i); lendsMethod(t.Field(i), f) && len(others) > 0 {
			return hiddenFieldError(t, i, others[0])
		}
	}
	return nil
}

func hiddenFieldError(t reflect.Type, embedded int, hidden reflect.StructField) error {
	return fmt.Errorf("a %s %w, since only its %s would count and not its %s: select the fields that identify it",
		t, ErrUnfit, t.Field(embedded).Name, hidden.Name)
}

// lendsMethod reports whether field is embedded, and has the method of form f.
func lendsMethod(field reflect.StructField, f form) bool {
	switch {
	case !field.Anonymous:
		return false
	case f == instantForm:
		return hasMethods[instant](field.Type)
	case f == marshalerForm:
		return hasMethods[encoding.TextMarshaler](field.Type)
	}
	return hasMethods[driver.Valuer](field.Type)
}

// otherFields returns t's fields, but for field i, that could tell two ids apart.
func otherFields(t reflect.Type, i int) (others []reflect.StructField) {
	for field := range t.Fields() {
		if field.Index[0] != i && field.Name != "_" && field.Type.Size() > 0 && !isValidFlag(field) {
			others = append(others, field)
		}
	}
	return others
}

// isValidFlag reports whether field is the one by which types such as sql.NullString
// say that they have a value.
func isValidFlag(field reflect.StructField) bool {
	return field.Name == "Valid" && field.Type.Kind() == reflect.Bool
}

// isNull reports whether the struct v stands for no value.
func isNull(v reflect.Value, f form) bool {
	switch {
	case v.Type().PkgPath() == "database/sql":
		return !v.FieldByName("Valid").Bool()
	case f == valuerForm:
		return false // databaseValue is about to ask it
	case hasMethods[driver.Valuer](v.Type()):
		value, err := as[driver.Valuer](v).Value()
		return value == nil && err == nil
	}
	field, ok := v.Type().FieldByName("Valid")
	return ok && isValidFlag(field) && v.IsZero()
}

// textOf returns the text of a TextMarshaler, or nil if it has none.
func textOf(v reflect.Value) []byte {
	text, err := as[encoding.TextMarshaler](v).MarshalText()
	if err != nil {
		return nil
	}
	return text
}

// isHuge reports whether v is too long for a key, where merely copying it or
// writing it in decimal could take seconds.
func isHuge(v reflect.Value) bool {
	const maxBits = 4 * MaxSize // a decimal digit holds fewer than 4
	switch v.Type() {
	case reflect.TypeFor[big.Int]():
		return as[*big.Int](v).BitLen() > maxBits
	case reflect.TypeFor[big.Rat]():
		n := as[*big.Rat](v)
		return n.Num().BitLen() > maxBits || n.Denom().BitLen() > maxBits
	case reflect.TypeFor[big.Float]():
		n := as[*big.Float](v)
		exponent := n.MantExp(nil)
		return n.Prec() > maxBits || max(exponent, -exponent) > maxBits
	}
	return isByteSlice(v.Type()) && v.Len() > MaxSize
}
