package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"iter"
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
	helpers   []*types.Package          // what a directive may call without an import
	generated names                     // the functions written so far, and the methods as Type.Name
	errs      []error
}

const (
	misspelt  = "this looks like a directive, but one starts with exactly " + prefix
	inTest    = "this directive would do nothing: its file is a test"
	misplaced = "this directive would do nothing: it belongs directly above a function, a method, or a method of a package-level interface"
	unbuilt   = "this directive would do nothing: its file is left out by a build constraint, so generate for that build first, with GOOS=... or GOFLAGS=-tags=..."
)

func newSource(pkg *packages.Package, helpers []*types.Package) *source {
	s := &source{pkg: pkg, files: map[*token.File]*ast.File{}, unclaimed: map[token.Pos]string{}, helpers: helpers, generated: names{}}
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
		isTest := strings.HasSuffix(path, "_test.go")
		if isOutput(path) || !isTest && !slices.Contains(pkg.IgnoredFiles, path) {
			continue
		}
		text, _ := os.ReadFile(path)
		file, _ := parseDeclarations(pkg.Fset, path, text) // its other faults are not ours to report
		if isTest {
			s.note(file, inTest)
			continue
		}
		s.note(file, unbuilt)
		if _, err := os.Stat(companionOf(path)); err == nil {
			s.leaveToItsBuild(file)
		}
	}
	return s
}

func (s *source) note(file *ast.File, reason string) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if isDirective(comment) {
				s.unclaimed[comment.Pos()] = reason
			} else if isMisspelt(comment) {
				s.unclaimed[comment.Pos()] = misspelt
			}
		}
	}
}

// leaveToItsBuild claims the directives on the functions of a file that another build
// has generated for. Only that build can check them.
func (s *source) leaveToItsBuild(file *ast.File) {
	for decl := range annotated(file) {
		for _, comment := range decl.Doc.List {
			if isDirective(comment) {
				delete(s.unclaimed, comment.Pos())
			}
		}
	}
}

// annotated yields the functions and methods in file that have a directive.
func annotated(file *ast.File) iter.Seq[*ast.FuncDecl] {
	return func(yield func(*ast.FuncDecl) bool) {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if ok && fn.Doc != nil && slices.ContainsFunc(fn.Doc.List, isDirective) && !yield(fn) {
				return
			}
		}
	}
}

func isDirective(comment *ast.Comment) bool {
	_, ok := cutPrefix(comment.Text)
	return ok
}

func isMisspelt(comment *ast.Comment) bool {
	return slices.ContainsFunc(strings.Split(comment.Text, "\n"), resemblesDirective)
}

// claim returns the directives among the comments above one declaration.
func (s *source) claim(doc []*ast.Comment) (guards []guard) {
	for _, comment := range doc {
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
		guards = append(guards, guard{d, comment.Pos(), strings.TrimSpace(text)})
	}
	if guards != nil {
		s.refuseStrayOptions(doc, guards)
	}
	return guards
}

// doc returns the comments above a method of an interface.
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

// place returns pos as a message refers to another line of the package.
func (s *source) place(pos token.Pos) string {
	position := s.pkg.Fset.Position(pos)
	return fmt.Sprintf("%s:%d", filepath.Base(position.Filename), position.Line)
}

// finish returns every mistake.
func (s *source) finish() error {
	for _, pos := range slices.Sorted(maps.Keys(s.unclaimed)) {
		s.fail(pos, errors.New(s.unclaimed[pos]))
	}
	return errors.Join(s.errs...)
}
