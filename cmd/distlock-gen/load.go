package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"
)

// load type-checks packages as if they had no earlier output, which may no longer
// compile. Dependencies are read from source, since an embedded interface brings
// its directives along.
func load(patterns []string) ([]*packages.Package, error) {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedFiles}
	pkgs, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, fmt.Errorf("distlock: %w", err)
	}
	if len(pkgs) == 0 {
		return nil, fmt.Errorf("distlock: no Go package matches %q", strings.Join(patterns, " "))
	}
	config.Overlay = map[string][]byte{}
	for _, pkg := range pkgs {
		if len(pkg.GoFiles) == 0 && len(pkgs) == 1 && len(pkg.Errors) > 0 {
			return nil, fmt.Errorf("distlock: %s", pkg.Errors[0].Msg)
		}
		config.Overlay[filepath.Join(pkg.Dir, outputName)] = []byte("//go:build ignore\n\npackage ignored\n")
	}
	config.Mode |= packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes
	config.ParseFile = parseDeclarations
	if pkgs, err = packages.Load(config, patterns...); err != nil {
		return nil, fmt.Errorf("distlock: %w", err)
	}
	return pkgs, nil
}

// parseDeclarations drops function bodies, which take most of a type check's time.
func parseDeclarations(fset *token.FileSet, name string, text []byte) (*ast.File, error) {
	file, err := parser.ParseFile(fset, name, text, parser.ParseComments|parser.SkipObjectResolution)
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok {
			fn.Body = nil
		}
	}
	return file, err
}
