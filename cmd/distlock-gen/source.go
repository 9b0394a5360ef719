package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// source finds the directives of one package, and collects its mistakes.
//
// Every comment that looks like a directive starts out unclaimed, and is an error
// unless a generated method claims it. No list of wrong places is then needed.
type source struct {
	pkg       *packages.Package
	files     map[*token.File]*ast.File // the package's and its dependencies'
	unclaimed map[token.Pos]string      // to the reason why that is wrong
	errs      []error
}

const (
	misspelt  = "this looks like a directive, but one starts with exactly " + prefix
	misplaced = "this directive would do nothing: it belongs directly above a method of a package-level interface"
	unbuilt   = "this directive would do nothing: its file is a test, or is left out by a build constraint"
)

func newSource(pkg *packages.Package) *source {
	s := &source{pkg: pkg, files: map[*token.File]*ast.File{}, unclaimed: map[token.Pos]string{}}
	for dep := range packages.Postorder([]*packages.Package{pkg}) {
		for _, file := range dep.Syntax {
			s.files[pkg.Fset.File(file.FileStart)] = file
		}
	}
	for _, file := range pkg.Syntax {
		s.note(file, misplaced)
	}
	entries, err := os.ReadDir(pkg.Dir)
	if err != nil {
		s.errs = append(s.errs, fmt.Errorf("distlock: %w", err))
	}
	for _, entry := range entries {
		path := filepath.Join(pkg.Dir, entry.Name())
		if entry.Name() != outputName && (strings.HasSuffix(path, "_test.go") || slices.Contains(pkg.IgnoredFiles, path)) {
			text, _ := os.ReadFile(path)
			file, _ := parseDeclarations(pkg.Fset, path, text) // its other faults are not ours to report
			s.note(file, unbuilt)
		}
	}
	return s
}

func (s *source) note(file *ast.File, reason string) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if _, ok := cutPrefix(comment.Text); ok {
				s.unclaimed[comment.Pos()] = reason
			} else if isMisspelt(comment) {
				s.unclaimed[comment.Pos()] = misspelt
			}
		}
	}
}

func isMisspelt(comment *ast.Comment) bool {
	return slices.ContainsFunc(strings.Split(comment.Text, "\n"), resemblesDirective)
}

// claim returns the directives above one declaration of a method.
func (s *source) claim(method *types.Func) (guards []guard) {
	for _, comment := range s.doc(method) {
		text, ok := cutPrefix(comment.Text)
		if !ok {
			if isMisspelt(comment) { // perhaps in another package
				s.unclaimed[comment.Pos()] = misspelt
			}
			continue
		}
		delete(s.unclaimed, comment.Pos())
		d, err := parseDirective(text)
		if err == nil {
			err = checkStacked(guards, d)
		}
		if err != nil {
			s.fail(comment.Pos(), err)
			continue
		}
		guards = append(guards, guard{d, comment.Pos()})
	}
	return guards
}

func (s *source) doc(method *types.Func) []*ast.Comment {
	if file := s.files[s.pkg.Fset.File(method.Pos())]; file != nil {
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok && field.Pos() == method.Pos() && field.Doc != nil {
				return field.Doc.List
			}
		}
	}
	return nil
}

// checkDeclarations reports the compiler's errors that could hide a method. Others
// are expected, such as the use of a decorator that is yet to be written.
func (s *source) checkDeclarations() {
	for _, err := range s.pkg.Errors {
		if err.Kind == packages.ParseError {
			s.errs = append(s.errs, err)
		}
	}
	for _, file := range s.pkg.Syntax {
		ast.Inspect(file, func(node ast.Node) bool {
			_, isInterface := node.(*ast.InterfaceType)
			spec, isImport := node.(*ast.ImportSpec)
			if !isInterface && (!isImport || s.resolves(spec)) {
				return true
			}
			for _, err := range s.pkg.TypeErrors {
				if node.Pos() <= err.Pos && err.Pos < node.End() && !err.Soft {
					s.fail(err.Pos, errors.New(err.Msg))
				}
			}
			return false
		})
	}
}

func (s *source) resolves(spec *ast.ImportSpec) bool {
	dep := s.pkg.Imports[strings.Trim(spec.Path.Value, "\"`")]
	return dep == nil || len(dep.Syntax) > 0
}

// fail records a mistake, once though several interfaces may embed it.
func (s *source) fail(pos token.Pos, why error) {
	err := fmt.Errorf("%v: distlock: %s", s.pkg.Fset.Position(pos), strings.ReplaceAll(why.Error(), "distlock: ", ""))
	if !slices.ContainsFunc(s.errs, func(e error) bool { return e.Error() == err.Error() }) {
		s.errs = append(s.errs, err)
	}
}

// finish returns every mistake.
func (s *source) finish() error {
	for _, pos := range slices.Sorted(maps.Keys(s.unclaimed)) {
		s.fail(pos, errors.New(s.unclaimed[pos]))
	}
	return errors.Join(s.errs...)
}
