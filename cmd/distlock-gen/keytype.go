package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// checkValue is keyenc.CheckType for the compiler's types. An interface or a type
// parameter passes, since only its values can tell.
func checkValue(t types.Type) error {
	for range 8 { // a pointer type can point to itself
		t = unwrap(t)
	}
	ok := types.IsInterface(t) || hasMethod(t, "MarshalText", "[]byte", "error") || isInstant(t)
	advice := "select a string, an integer, a UUID or a time"
	switch u := t.Underlying().(type) {
	case *types.Basic:
		ok = ok || u.Info()&(types.IsString|types.IsInteger|types.IsBoolean) != 0 && u.Kind() != types.Uintptr
	case *types.Struct:
		switch {
		case isTime(u):
			return nil
		case isInstant(t):
			return checkEmbedded(t, u, isInstant)
		case !ok && isValuer(t):
			return checkEmbedded(t, u, isValuer)
		}
		advice = "select the field that identifies it"
	case *types.Slice:
		ok = ok || isByte(u.Elem())
		advice = "use each= for one lock per element"
	case *types.Array:
		ok = ok || isByte(u.Elem()) && u.Len() == 16
		advice = "use each= for one lock per element"
	}
	if !ok {
		return fmt.Errorf("a %s cannot name a lock: %s", describe(t), advice)
	}
	return nil
}

// unwrap returns what a pointer or one of database/sql's Null types holds, or else t.
func unwrap(t types.Type) types.Type {
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		return u.Elem()
	case *types.Struct:
		if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg().Path() == "database/sql" && isValuer(t) {
			return u.Field(0).Type()
		}
	}
	return t
}

// checkEmbedded refuses a struct that may name its lock through an embedded field's
// method, which would ignore its other fields.
func checkEmbedded(t types.Type, fields *types.Struct, lendsMethod func(types.Type) bool) error {
	for embedded := range fields.Fields() {
		if !embedded.Embedded() || !lendsMethod(embedded.Type()) {
			continue
		}
		for other := range fields.Fields() {
			if other != embedded && identifies(other) {
				return fmt.Errorf("a %s cannot name a lock, since only its %s would count and not its %s: select the fields that identify it",
					describe(t), embedded.Name(), other.Name())
			}
		}
	}
	return nil
}

// identifies reports whether field could tell two ids apart.
func identifies(field *types.Var) bool {
	isValidFlag := field.Name() == "Valid" && types.Identical(field.Type().Underlying(), types.Typ[types.Bool])
	return field.Name() != "_" && !isValidFlag && !isEmpty(field.Type())
}

// isEmpty reports whether t's values take no room.
func isEmpty(t types.Type) bool {
	switch u := t.Underlying().(type) {
	case *types.Array:
		return u.Len() == 0 || isEmpty(u.Elem())
	case *types.Struct:
		return !slices.ContainsFunc(slices.Collect(u.Fields()), func(field *types.Var) bool { return !isEmpty(field.Type()) })
	}
	return false
}

func isInstant(t types.Type) bool { return hasMethod(t, "UTC", "time.Time") }
func isValuer(t types.Type) bool  { return hasMethod(t, "Value", "database/sql/driver.Value", "error") }

func isByte(t types.Type) bool { return types.Identical(t.Underlying(), types.Typ[types.Byte]) }

// isTime reports whether s is what time.Time is made of, as in type Day time.Time.
func isTime(s *types.Struct) bool {
	if s.NumFields() == 0 {
		return false
	}
	pkg := s.Field(0).Pkg()
	return pkg.Path() == "time" && types.Identical(s, pkg.Scope().Lookup("Time").Type().Underlying())
}

func hasMethod(t types.Type, name string, results ...string) bool {
	member, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
	fn, ok := member.(*types.Func)
	return ok && fn.Signature().Params().Len() == 0 &&
		slices.EqualFunc(method{Func: fn}.results(), results, func(result *types.Var, want string) bool {
			return strings.ReplaceAll(types.Unalias(result.Type()).String(), "uint8", "byte") == want
		})
}

func describe(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
