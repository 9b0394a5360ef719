package main

import (
	"errors"
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distlock/distlock"
)

// function is a generated method, with its identifiers chosen so that none hides
// a package or a type that its body needs.
type function struct {
	method
	locals                  names
	self                    string
	paramNames              []string
	paramTypes, resultTypes []string
}

func (g *generator) newFunction(m method) *function {
	f := &function{method: m}
	for _, param := range m.params() {
		f.paramTypes = append(f.paramTypes, g.typeName(param.Type()))
	}
	for _, result := range m.results() {
		f.resultTypes = append(f.resultTypes, g.typeName(result.Type()))
	}
	f.locals = maps.Clone(g.taken) // only now that the types have been imported
	for i, param := range m.params() {
		name := param.Name()
		if name == "" || name == "_" {
			if name = "arg" + strconv.Itoa(i); isNamed(param.Type(), "context", "Context") {
				name = "ctx"
			}
		}
		f.paramNames = append(f.paramNames, f.locals.fresh(name))
	}
	f.self = f.locals.fresh("l")
	return f
}

func (g *generator) writeMethod(d decorator, m method) {
	f := g.newFunction(m)
	if strings.Contains(fmt.Sprint(f.paramTypes, f.resultTypes), "invalid type") {
		g.fail(m.Pos(), fmt.Errorf("a type in the signature of %s does not compile", m.Name()))
	}
	args := strings.Join(f.paramNames, ", ")
	if last := len(f.paramTypes) - 1; m.Signature().Variadic() {
		f.paramTypes[last] = "..." + strings.TrimPrefix(f.paramTypes[last], "[]")
		args += "..."
	}
	call := fmt.Sprintf("%s.%s.%s(%s)", f.self, d.next, m.Name(), args)
	g.printf("\nfunc (%s *%s) %s(%s) (%s) {", f.self, d.receiver, m.Name(), declare(f.paramNames, f.paramTypes), strings.Join(f.resultTypes, ", "))
	switch {
	case m.guards != nil:
		g.writeGuarded(f, f.self+"."+d.locks, call)
	case f.resultTypes != nil:
		g.printf("return %s", call)
	default:
		g.printf("%s", call)
	}
	g.printf("}")
}

func declare(names, types []string) string {
	pairs := make([]string, len(names))
	for i := range names {
		pairs[i] = names[i] + " " + types[i]
	}
	return strings.Join(pairs, ", ")
}

func (g *generator) writeGuarded(f *function, locks, call string) {
	if err := f.checkShape(); err != nil {
		g.fail(f.guards[0].pos, fmt.Errorf("cannot guard %s: %w", f.Name(), err))
		return
	}
	key, ctx := g.writeKey(f), f.paramNames[0]
	closure := fmt.Sprintf("func(%s %s)", ctx, f.paramTypes[0])
	var optionList strings.Builder
	for _, o := range f.options() {
		fmt.Fprintf(&optionList, ", %s.%s", g.use(distlockPath), g.invocation(o))
	}
	options := optionList.String()
	switch values := f.resultTypes[:len(f.resultTypes)-1]; len(values) {
	case 0:
		g.printf("return %s.Do(%s, %s, %s error {\nreturn %s\n}%s)", locks, ctx, key, closure, call, options)
	case 1:
		g.printf("return %s.Call(%s, %s, %s, %s (%s, error) {\nreturn %s\n}%s)", g.use(distlockPath), ctx, locks, key, closure, values[0], call, options)
	default:
		var results []string
		for i, typ := range values {
			name := f.locals.fresh("result" + strconv.Itoa(i+1))
			g.printf("var %s %s", name, typ)
			results = append(results, name)
		}
		err := f.locals.fresh("err")
		all := strings.Join(append(results, err), ", ")
		g.printf("%s := %s.Do(%s, %s, %s (%[1]s error) {\n%[6]s = %[7]s\nreturn %[1]s\n}%[8]s)", err, locks, ctx, key, closure, all, call, options)
		g.printf("return %s", all)
	}
}

// keyCode is how a method computes its key.
type keyCode struct {
	nillable []string
	prepare  string // statements
	keys     []string
}

// writeKey declares the key and returns its name. A nil on the way to a value
// becomes an invalid key, so that the Locker and its Observer see the refusal.
func (g *generator) writeKey(f *function) string {
	var code keyCode
	for _, guard := range f.guards {
		if err := errors.Join(g.checkLiteral(f.method, guard), g.addKey(&code, f, guard)); err != nil {
			g.fail(guard.pos, fmt.Errorf("cannot guard %s: %w", f.Name(), err))
		} else if f.isStacked() {
			for _, mode := range guard.modes() {
				code.keys[len(code.keys)-1] += "." + g.invocation(mode)
			}
		}
	}
	pkg, key, expr := g.use(distlockPath), f.locals.fresh("key"), strings.Join(code.keys, ", ")
	if len(code.keys) > 1 {
		expr = pkg + ".All(" + expr + ")"
	}
	if code.nillable == nil {
		g.printf("%s%s := %s", code.prepare, key, expr)
		return key
	}
	g.printf("var %s %s.Key\nswitch {", key, pkg)
	for i, part := range code.nillable {
		if slices.Index(code.nillable, part) == i {
			g.printf("case %s == nil:\n%s = %s.InvalidKey(%s.New(%q))", part, key, pkg, g.use("errors"), part+" is nil")
		}
	}
	g.printf("default:\n%s%s = %s\n}", code.prepare, key, expr)
	return key
}

func (g *generator) addKey(code *keyCode, f *function, guard guard) error {
	pkg := g.use(distlockPath)
	if guard.name != "" {
		code.keys = append(code.keys, fmt.Sprintf("%s.Name(%q)", pkg, guard.name))
		return nil
	}
	var singles, lists []string
	for _, path := range guard.values {
		v, err := selectValue(g.self, f.method, f.paramNames, path)
		if err != nil {
			return err
		}
		code.nillable = append(code.nillable, v.nillable...)
		if element := elements(v.typ); guard.each && element != nil {
			if _, isArray := v.typ.Underlying().(*types.Array); isArray {
				code.prepare += f.sliceOf(&v)
			}
			lists, v.typ = append(lists, v.expr), element
		} else {
			singles = append(singles, v.expr)
		}
		if err := checkValue(v.typ); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	var key string
	switch list := strings.Join(singles, ", "); {
	case !guard.each:
		key = fmt.Sprintf("%s.Scope(%q).Key(%s)", pkg, guard.scope, list)
	case lists == nil:
		key = fmt.Sprintf("%s.Each[any](%q, %s)", pkg, guard.scope, list)
	case singles == nil && len(lists) == 1:
		key = fmt.Sprintf("%s.Each(%q, %s...)", pkg, guard.scope, lists[0])
	default: // one set of them all, so that one empty list among others is no error
		all, one := f.locals.fresh("values"), f.locals.fresh("value")
		code.prepare += fmt.Sprintf("%s := []any{%s}\n", all, list)
		for _, list := range lists {
			code.prepare += fmt.Sprintf("for _, %s := range %s {\n%s = append(%[3]s, %[1]s)\n}\n", one, list, all)
		}
		key = fmt.Sprintf("%s.Each(%q, %s...)", pkg, guard.scope, all)
	}
	code.keys = append(code.keys, key)
	return nil
}

// sliceOf turns an array into a slice, by way of a variable: a getter's result
// cannot be sliced.
func (f *function) sliceOf(array *value) (statement string) {
	name := f.locals.fresh("array")
	statement, array.expr = name+" := "+array.expr+"\n", name+"[:]"
	return statement
}

// invocation writes o as the call of a function or method, less what it is called on.
func (g *generator) invocation(o option) string {
	return o.function + "(" + g.argument(o.argument) + ")"
}

func (g *generator) argument(argument any) string {
	switch argument := argument.(type) {
	case int:
		return strconv.Itoa(argument)
	case time.Duration:
		return g.duration(argument)
	}
	return ""
}

func (g *generator) duration(d time.Duration) string {
	switch d {
	case 0:
		return "0"
	case distlock.Forever:
		return g.use(distlockPath) + ".Forever"
	}
	units := []time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Nanosecond}
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d%unit == 0 })
	return fmt.Sprintf("%d*%s.%s", d/units[i], g.use("time"), []string{"Hour", "Minute", "Second", "Millisecond", "Nanosecond"}[i])
}
