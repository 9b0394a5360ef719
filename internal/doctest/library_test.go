package doctest

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"
)

// library is the packages that pages may use, by path.
type library map[string]*packages.Package

// loadLibrary loads what the files import, and each package that could be meant
// by a name that they leave undeclared. goimports would search the whole module
// cache for those, which takes seconds a page and differs between machines.
func loadLibrary(files []*ast.File) (library, error) {
	reachable, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps}, "std", "work")
	if err != nil {
		return nil, err
	}
	paths, names := map[string]bool{"errors": true}, map[string][]string{} // no paths would mean this package
	for _, file := range files {
		maps.Copy(names, undeclared(file))
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			paths[path] = true
		}
	}
	for pkg := range packages.Postorder(reachable) {
		if names[pkg.Name] != nil && isPublic(pkg.PkgPath) {
			paths[pkg.PkgPath] = true
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, slices.Collect(maps.Keys(paths))...)
	l := library{}
	for _, pkg := range loaded {
		l[pkg.PkgPath] = pkg
	}
	return l, err
}

func isPublic(path string) bool {
	return !slices.Contains(strings.Split(path, "/"), "internal") && !strings.HasPrefix(path, "vendor/")
}

// undeclared returns what file selects from each name that it does not declare.
func undeclared(file *ast.File) map[string][]string {
	selected := map[string][]string{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok && name.Obj == nil {
				selected[name.Name] = append(selected[name.Name], selector.Sel.Name)
			}
		}
	}
	return selected
}

// find returns the package with this name that has the most of the members, and
// of equals the one with the shortest path. It returns "" if there is none.
func (l library) find(name string, members []string) string {
	lacks := func(path string) int {
		return len(slices.DeleteFunc(slices.Clone(members), func(m string) bool { return l[path].Types.Scope().Lookup(m) != nil }))
	}
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(l)), func(path string) bool { return l[path].Name != name })
	if len(paths) == 0 {
		return ""
	}
	return slices.MinFunc(paths, func(a, b string) int { return cmp.Or(lacks(a)-lacks(b), len(a)-len(b)) })
}

func (l library) Import(path string) (*types.Package, error) {
	switch pkg := l[path]; {
	case pkg == nil || !isPublic(path):
		return nil, fmt.Errorf("a reader cannot import %s", path)
	case len(pkg.Errors) > 0:
		return nil, pkg.Errors[0]
	default:
		return pkg.Types, nil
	}
}
