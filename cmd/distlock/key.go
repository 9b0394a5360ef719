package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/distlock/distlock"
)

func parseKey(words []string) (distlock.Key, error) {
	if len(words) == 0 {
		return distlock.Key{}, errors.New(`give a KEY: a name such as "nightly", or a scope and its values such as "stock 42"`)
	}
	key := distlock.Name(words[0])
	if len(words) > 1 {
		var rest []any
		for _, word := range words[2:] {
			rest = append(rest, word)
		}
		key = distlock.Scope(words[0]).Key(words[1], rest...)
	}
	return key, key.Err()
}

// quoteKey spells a KEY for a shell.
func quoteKey(words []string) string {
	var quoted []string
	if slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") }) {
		quoted = append(quoted, "--")
	}
	for _, word := range words {
		quoted = append(quoted, quote(word))
	}
	return strings.Join(quoted, " ")
}

var plainWord = regexp.MustCompile(`^[\pL\pN_./:@%+,-][\pL\pN_./:@%+,=-]*$`)

// quote spells text from the store so that it cannot drive the terminal, and so
// that a shell reads it back as the same one word.
func quote(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0 {
			// Always three digits, so that a digit which follows is not taken in.
			escaped.Write([]byte{'\\', '0' + b>>6, '0' + b>>3&7, '0' + b&7})
		} else {
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}
