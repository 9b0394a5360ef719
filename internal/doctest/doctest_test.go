package doctest

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func check(t *testing.T, tree fs.FS) (pages []page, problems []string) {
	t.Helper()
	pages, err := readPages(tree)
	if err != nil {
		t.Fatal(err)
	}
	if problems, err = compile(pages); err != nil {
		t.Fatal(err)
	}
	for _, p := range pages {
		problems = append(problems, p.brokenLinks(tree)...)
	}
	return pages, problems
}

func TestCodeCompilesAndLinksResolve(t *testing.T) {
	pages, problems := check(t, os.DirFS("../.."))
	if !slices.ContainsFunc(pages, func(p page) bool { return p.name == "README.md" && len(p.code) > 0 }) {
		t.Error("found no README.md with Go code")
	}
	for _, problem := range problems {
		t.Error(problem)
	}
}

func TestFaultsAreReportedByPageAndLine(t *testing.T) {
	markdown := func(lines ...string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(strings.Join(lines, "\n"))}
	}
	_, problems := check(t, fstest.MapFS{
		"README.md": markdown(
			"# A `good` page: fine",
			"```go", "const Stock distlock.Scope = `stock`", "```",
			"- [here](#a-good-page-fine), [there](docs/deep/types.md), [away](https://example.com), `f[T](x)`",
			"  ```go", "  var key, wait, id = Stock.Key(1), rand.N(time.Second), redis.Nil", "  ```",
			"```go", "// A whole file.", "package main", "func main() {}", "```",
			"````sh", "```go", "not [Go](nowhere)", "```", "````",
		),
		"docs/deep/types.md": markdown("```go", "var a int", "```", "", "```go", "", "", "var b = distlock.Wait(a)", "```"),
		"docs/syntax.md":     markdown("text", "```go", "x := 1", "```"),
		"docs/whole.md":      markdown("```go", "package main", "var _ = time.Second", "```"),
		"docs/links.md":      markdown("[a](gone.md)", "[b](../README.md#gone)", "[c](../README.md#a-good-page-fine)"),
	})
	var got []string
	for _, problem := range problems {
		place, _, _ := strings.Cut(problem, ": ")
		got = append(got, place)
	}
	slices.Sort(got)
	if want := []string{"docs/deep/types.md:8", "docs/links.md:1", "docs/links.md:2", "docs/syntax.md:3", "docs/whole.md:3"}; !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant problems at %v", strings.Join(problems, "\n"), want)
	}
}
