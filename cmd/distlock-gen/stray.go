package main

import (
	"errors"
	"fmt"
	"go/ast"
	"slices"
	"strings"
	"unicode"
)

// A directive is one line. An option on the next would be a plain comment, and to
// ignore it would give another lock than was meant. gofmt moves a function's
// directives to the end of its comment, so such a line can end up above them too.

// refuseStrayOptions reports the plain lines of doc that read as options.
func (s *source) refuseStrayOptions(doc []*ast.Comment, guards []guard) {
	var given []string
	for _, g := range guards {
		given = append(given, optionWords(g.text)...)
	}
	for _, comment := range doc {
		for line := range strings.Lines(comment.Text) {
			if stray := strayOption(line, given); stray != "" {
				s.fail(comment.Pos(), fmt.Errorf("%s would do nothing on a plain comment line: move it to the line of %s, or put it in `backquotes` if it is prose", stray, prefix))
			}
		}
	}
}

// strayOption returns an option that line was probably meant to set, or "". A sentence
// may begin with a word such as "shared", or explain an option that is given.
func strayOption(line string, given []string) string {
	words := optionWords(strings.Trim(line, "/* \t\r\n"))
	prose := slices.IndexFunc(words, func(word string) bool { return !isOption(word) })
	if prose < 0 {
		return strings.Join(words, " ")
	}
	for _, word := range words[:prose] {
		if strings.Contains(word, "=") && !slices.Contains(given, strings.TrimRight(word, ".:;")) {
			return word
		}
	}
	return ""
}

// optionWords splits text at spaces and commas, up to any // remark.
func optionWords(text string) []string {
	text, _, _ = strings.Cut(text, "//")
	return strings.FieldsFunc(strings.ReplaceAll(text, " = ", "="), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// isOption reports whether word is an option that takes no value, or one with any value.
func isOption(word string) bool {
	name, _, hasValue := strings.Cut(word, "=")
	err := new(directive).set(optionName(name), "")
	return err == nil || hasValue && !errors.Is(err, errUnknownOption)
}
