package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/imports"
)

// compile type-checks the pages' Go blocks. Each problem starts with its page
// and line, which //line directives carry through the parser.
func compile(pages []page) (problems []string, err error) {
	fset := token.NewFileSet()
	var files []*ast.File
	for _, p := range pages {
		for _, source := range p.sources() {
			if file, err := source.parse(fset); err != nil {
				problems = append(problems, err.Error())
			} else {
				files = append(files, file)
			}
		}
	}
	library, err := loadImports(files)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: library, Error: func(err error) { problems = append(problems, err.Error()) }}
	for _, file := range files {
		_, _ = config.Check("page", fset, []*ast.File{file}, nil) // Error has been told
	}
	return problems, nil
}

// source is a whole file, or declarations that lack a package clause and imports.
type source struct {
	page, text string
	whole      bool
}

func (p *page) sources() (sources []source) {
	declarations := source{page: p.name}
	for _, block := range p.code {
		text := fmt.Sprintf("//line %s:%d\n%s", p.name, block.line, block.text)
		if _, err := parser.ParseFile(token.NewFileSet(), "", text, parser.PackageClauseOnly); err == nil {
			sources = append(sources, source{p.name, text, true})
		} else {
			declarations.text += text
		}
	}
	if declarations.text != "" {
		sources = append(sources, declarations)
	}
	return sources
}

func (s source) parse(fset *token.FileSet) (*ast.File, error) {
	if s.whole {
		return parser.ParseFile(fset, "", s.text, 0)
	}
	const clause = "package page\n"
	if _, err := parser.ParseFile(fset, "", clause+s.text, 0); err != nil {
		return nil, err
	}
	// Only the imports are taken from the result, whose lines may have moved.
	fixed, err := imports.Process("page.go", []byte(clause+s.text), nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.page, err)
	}
	header, err := parser.ParseFile(fset, "", fixed, parser.ImportsOnly)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.page, err)
	}
	end := fset.File(header.Pos()).Offset(header.End())
	return parser.ParseFile(fset, "", fmt.Sprintf("//line %s:1\n%s\n%s", s.page, fixed[:end], s.text), 0)
}

// library is the packages that pages import, by path.
type library map[string]*packages.Package

func loadImports(files []*ast.File) (library, error) {
	paths := []string{"errors"} // Load takes no paths to mean this package
	for _, file := range files {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, slices.Compact(paths)...)
	l := library{}
	for _, pkg := range loaded {
		l[pkg.PkgPath] = pkg
	}
	return l, err
}

func (l library) Import(path string) (*types.Package, error) {
	switch pkg := l[path]; {
	case strings.Contains(path, "/internal/"):
		return nil, fmt.Errorf("a reader cannot import %s", path)
	case pkg == nil:
		return nil, fmt.Errorf("the workspace has no package %s", path)
	case len(pkg.Errors) > 0:
		return nil, pkg.Errors[0]
	default:
		return pkg.Types, nil
	}
}
