package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ast/astutil"
)

// compile type-checks the pages' Go blocks. Each problem starts with its page
// and line, which //line directives carry through the parser.
func compile(pages []page) (problems []string, err error) {
	fset := token.NewFileSet()
	var files []*ast.File
	needsImports := map[*ast.File]bool{}
	for _, p := range pages {
		for i, source := range p.sources() {
			if file, err := parser.ParseFile(fset, "", source, 0); err != nil {
				problems = append(problems, err.Error())
			} else {
				files, needsImports[file] = append(files, file), i == 0
			}
		}
	}
	library, err := loadLibrary(files)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: library, Error: func(err error) { problems = append(problems, err.Error()) }}
	for _, file := range files {
		for name, members := range undeclared(file) {
			if path := library.find(name, members); path != "" && needsImports[file] {
				astutil.AddImport(fset, file, path)
			}
		}
		_, _ = config.Check("page", fset, []*ast.File{file}, nil) // Error has been told
	}
	return problems, nil
}

// sources returns one file with all of the page's bare declarations, and then
// the blocks that are whole files.
func (p *page) sources() []string {
	sources := []string{fmt.Sprintf("//line %s:1\npackage page\n", p.name)}
	for _, block := range p.code {
		text := fmt.Sprintf("//line %s:%d\n%s", p.name, block.line, block.text)
		if _, err := parser.ParseFile(token.NewFileSet(), "", text, parser.PackageClauseOnly); err == nil {
			sources = append(sources, text)
		} else {
			sources[0] += text
		}
	}
	return sources
}
