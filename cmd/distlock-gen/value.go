package main

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// value is a part of a key, as an expression on a method's parameters.
type value struct {
	expr     string
	typ      types.Type
	nillable []string // what must not be nil for expr to be evaluated, outermost first
}

// selectValue follows a path such as req.From from m's parameters, which the
// generated method knows as names.
func selectValue(from *types.Package, m method, names []string, path string) (value, error) {
	steps := strings.Split(path, ".")
	params := m.params()[1:]
	i, err := strconv.Atoi(steps[0])
	if err != nil {
		i = slices.IndexFunc(params, func(p *types.Var) bool { return p.Name() == steps[0] && p.Name() != "_" && p.Name() != "" })
	}
	if i < 0 || i >= len(params) {
		choices := make([]string, len(params))
		for i, p := range params {
			choices[i] = strings.TrimSpace(strconv.Itoa(i) + " " + p.Name())
		}
		return value{}, fmt.Errorf("no parameter is %q: after the context there are [%s]", steps[0], strings.Join(choices, ", "))
	}
	v := value{expr: names[i+1], typ: params[i].Type()}
	for _, step := range steps[1:] {
		if err := v.follow(from, step); err != nil {
			return value{}, err
		}
	}
	return v, nil
}

// follow moves v to one of its fields, or to the result of a getter.
func (v *value) follow(from *types.Package, step string) error {
	name, isCall := strings.CutSuffix(step, "()")
	member, index, _ := types.LookupFieldOrMethod(v.typ, true, from, name)
	if member == nil {
		return fmt.Errorf("%s, a %s, has no field or method %q that package %s can use", v.expr, describe(v.typ), name, from.Name())
	}
	v.mustNotBeNil(v.expr, v.typ)
	// A promoted member is reached through embedded fields, which may be nil too.
	outer, expr := v.typ, v.expr
	for _, i := range index[:len(index)-1] {
		if pointer, ok := outer.Underlying().(*types.Pointer); ok {
			outer = pointer.Elem()
		}
		fields, _ := outer.Underlying().(*types.Struct)
		field := fields.Field(i)
		if outer = field.Type(); field.Exported() || field.Pkg() == from {
			expr += "." + field.Name()
			v.mustNotBeNil(expr, outer)
		} else if canBeNil(outer) {
			return fmt.Errorf("%s is reached through the unexported %s, which package %s cannot check for nil", name, field.Name(), from.Name())
		}
	}
	v.expr, v.typ = v.expr+"."+step, member.Type()
	getter, isFunc := member.(*types.Func)
	switch {
	case !isFunc && !isCall:
		return nil
	case !isFunc:
		return fmt.Errorf("%s is a field: leave out the ()", name)
	case !isCall || getter.Signature().Params().Len() != 0 || getter.Signature().Results().Len() != 1:
		return fmt.Errorf("%s is a method: it must take nothing, return one value, and be written %[1]s()", name)
	}
	v.typ = getter.Signature().Results().At(0).Type()
	return nil
}

func (v *value) mustNotBeNil(expr string, t types.Type) {
	if canBeNil(t) {
		v.nillable = append(v.nillable, expr)
	}
}

func canBeNil(t types.Type) bool {
	_, isPointer := t.Underlying().(*types.Pointer)
	_, isTypeParam := types.Unalias(t).(*types.TypeParam)
	return isPointer || types.IsInterface(t) && !isTypeParam
}

// elements returns the type of what t lists, or nil if t is no list of values.
func elements(t types.Type) types.Type {
	if checkValue(t) == nil { // such as a []byte or a UUID
		return nil
	}
	switch list := t.Underlying().(type) {
	case *types.Slice:
		return list.Elem()
	case *types.Array:
		return list.Elem()
	}
	return nil
}
