package doctest

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	fence      = regexp.MustCompile("^\\s*(`{3,}|~{3,})\\s*(\\w*)")
	heading    = regexp.MustCompile(`^#{1,6} +(.*)`)
	codeSpan   = regexp.MustCompile("`[^`]*`")
	linkTarget = regexp.MustCompile(`\]\(([^)\s]+)|^\[[^^\]]+\]: +(\S+)`)
	notInSlug  = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

// page is what the checks need of one Markdown file.
type page struct {
	name    string
	code    []excerpt // its Go blocks
	links   []excerpt
	anchors []string
}

type excerpt struct {
	line int
	text string
}

// readPages walks the whole tree, which also ties go test's cached result to
// the Go files that the pages use.
func readPages(tree fs.FS) (pages []page, err error) {
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == ".git" || name == "bin"): // in a worktree, .git is a file
			return fs.SkipDir
		case name == "README.md" || strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md":
			p, err := readPage(tree, name)
			pages = append(pages, p)
			return err
		}
		return nil
	})
	return pages, err
}

func readPage(tree fs.FS, name string) (page, error) {
	text, err := fs.ReadFile(tree, name)
	p := page{name: name}
	var opening, language string
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		switch marks := fence.FindStringSubmatch(line); {
		case opening == "" && marks == nil:
			p.readProse(i+1, line)
		case opening == "":
			if opening, language = marks[1], strings.ToLower(marks[2]); language == "go" {
				p.code = append(p.code, excerpt{line: i + 2})
			}
		case marks != nil && strings.HasPrefix(marks[1], opening) && marks[2] == "":
			opening = ""
		case language == "go":
			p.code[len(p.code)-1].text += line
		}
	}
	if opening != "" {
		err = fmt.Errorf("%s: a code block is never closed", name)
	}
	return p, err
}

func (p *page) readProse(number int, line string) {
	for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
		p.links = append(p.links, excerpt{number, match[1] + match[2]})
	}
	if match := heading.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
		// GitHub's rule for an anchor, which numbers repeated headings.
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := slug
		for n := 1; slices.Contains(p.anchors, anchor); n++ {
			anchor = fmt.Sprint(slug, "-", n)
		}
		p.anchors = append(p.anchors, anchor)
	}
}

func (p *page) brokenLinks(tree fs.FS) (problems []string) {
	for _, link := range p.links {
		if err := p.follow(tree, link.text); err != nil {
			problems = append(problems, fmt.Sprintf("%s:%d: link to %s: %v", p.name, link.line, link.text, err))
		}
	}
	return problems
}

func (p *page) follow(tree fs.FS, link string) error {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "" {
		return err
	}
	name := p.name
	if u.Path != "" {
		name = path.Join(path.Dir(p.name), u.Path)
	}
	if _, err := fs.Stat(tree, name); err != nil || u.Fragment == "" || path.Ext(name) != ".md" {
		return err
	}
	target, err := readPage(tree, name)
	if err == nil && !slices.Contains(target.anchors, u.Fragment) {
		err = fmt.Errorf("%s has no such heading", name)
	}
	return err
}
