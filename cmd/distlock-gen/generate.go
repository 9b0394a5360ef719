package main

import (
	"fmt"
	"go/format"
	"go/types"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// generator writes one package's output.
type generator struct {
	*source
	*imports
	body strings.Builder
}

// decorator is what the methods of one generated type need to know of it.
type decorator struct {
	receiver    string // its type, with any type parameters
	next, locks string // its fields
}

// generate returns the output for src, or nil if no method is guarded.
func generate(src *source) ([]byte, error) {
	src.checkDeclarations()
	if src.errs != nil {
		clear(src.unclaimed) // where they stand cannot be told
		return nil, src.finish()
	}
	g := &generator{source: src, imports: newImports(src.pkg.Types)}
	scope := g.self.Scope()
	for _, name := range scope.Names() {
		object, isType := scope.Lookup(name).(*types.TypeName)
		if !isType {
			continue
		}
		if iface, ok := object.Type().Underlying().(*types.Interface); ok && iface.IsMethodSet() {
			methods := g.methods(iface)
			if slices.ContainsFunc(methods, func(m method) bool { return m.guards != nil }) {
				g.writeDecorator(object, methods)
			}
		}
	}
	if err := src.finish(); err != nil || g.body.Len() == 0 {
		return nil, err
	}
	code, err := format.Source(fmt.Appendf(nil, "%s\n\npackage %s\n\n%s%s", header, g.self.Name(), g.declaration(), &g.body))
	if err != nil {
		return nil, fmt.Errorf("distlock: the code generated for %s is malformed: %w", g.self.Path(), err)
	}
	return code, nil
}

func (g *generator) printf(format string, args ...any) { fmt.Fprintf(&g.body, format+"\n", args...) }

// writeDecorator spells out every method, where embedding the interface would be
// shorter: a method added since the last run then fails to compile, and does not
// pass through unguarded.
func (g *generator) writeDecorator(object *types.TypeName, methods []method) {
	first, size := utf8.DecodeRuneInString(object.Name())
	title := string(unicode.ToUpper(first)) + object.Name()[size:]
	constructor := "newLocked" + title
	if object.Exported() {
		constructor = "NewLocked" + title
	}
	if g.taken.fresh(constructor) != constructor {
		g.fail(object.Pos(), fmt.Errorf("the decorator of %s needs the name %s, which is taken", object.Name(), constructor))
	}
	params, args := g.typeLists(object)
	iface, name := object.Name()+args, g.taken.fresh("locked"+title)

	members := names{object.Name(): true}
	for _, m := range methods {
		members[m.Name()] = true
	}
	d := decorator{receiver: name + args, next: members.fresh("next"), locks: members.fresh("locks")}
	var embed, embedValue string
	if slices.ContainsFunc(methods, g.isForeign) {
		embed, embedValue = iface+" // for the methods that only another package can declare\n", object.Name()+": next, "
	}

	locker := "*" + g.use(distlockPath) + ".Locker"
	g.printf("\n// %s returns next with a lock around each guarded method of %s.", constructor, object.Name())
	g.printf("func %s%s(next %s, locks %s) %[3]s {", constructor, params, iface, locker)
	g.printf("if next == nil || locks == nil {\npanic(%q)\n}", "distlock: "+constructor+" was given nil")
	g.printf("return &%s{%s%s: next, %s: locks}\n}", d.receiver, embedValue, d.next, d.locks)
	g.printf("\ntype %s%s struct {\n%s%s %s\n%s %s\n}", name, params, embed, d.next, iface, d.locks, locker)
	for _, m := range methods {
		switch {
		case !g.isForeign(m):
			g.writeMethod(d, m)
		case m.guards != nil:
			g.fail(m.guards[0].pos, fmt.Errorf("%s is unexported, so package %s cannot guard it", m.Name(), g.self.Name()))
		}
	}
}

func (g *generator) isForeign(m method) bool { return !m.Exported() && m.Pkg() != g.self }

// typeLists returns "[K comparable, V any]" and "[K, V]", or nothing.
func (g *generator) typeLists(object *types.TypeName) (params, args string) {
	for param := range typeParams(object).TypeParams() {
		name := param.Obj().Name()
		if name == "_" {
			name = g.taken.fresh("T")
		}
		params += name + " " + g.typeName(param.Constraint()) + ","
		args += name + ","
	}
	if params == "" {
		return "", ""
	}
	return "[" + params + "]", "[" + args + "]"
}
