package main

import (
	"strings"
	"unicode"
)

// cutPrefix returns what follows a correctly spelt prefix.
func cutPrefix(comment string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(comment, prefix)
	return rest, ok && (rest == "" || rest[0] == ' ' || rest[0] == '\t')
}

// resemblesDirective reports whether a line of a comment was probably meant as a
// directive. To ignore a misspelt one would leave its method unguarded.
func resemblesDirective(line string) bool {
	if strings.HasPrefix(strings.ToLower(line), "//distlock:") {
		return true
	}
	words := strings.Fields(strings.TrimLeft(strings.TrimSpace(line), "/*"))
	if len(words) == 0 || strings.HasPrefix(words[0], "//") { // quoted in prose, or commented out
		return false
	}
	if strings.Contains(words[0], ":") && isNearPrefix(words[0]) {
		return true
	}
	// Anything less alike could be prose, unless settings follow.
	for i := 1; i < min(len(words), 4); i++ {
		if lead := strings.Join(words[:i], ""); strings.Contains(words[i], "=") && !strings.HasPrefix(words[i], "=") {
			return isNearPrefix(lead) || strings.HasPrefix(strings.ToLower(lead), "distlock:") ||
				strings.HasSuffix(lead, ":guard") && strings.HasPrefix(words[i], "scope=")
		}
	}
	return false
}

func isNearPrefix(text string) bool {
	letters := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	return withinEdits(letters, "distlockguard", 2)
}

// withinEdits reports whether n insertions, deletions or changes turn a into b.
func withinEdits(a, b string, n int) bool {
	switch {
	case a == "" || b == "":
		return len(a)+len(b) <= n
	case a[0] == b[0]:
		return withinEdits(a[1:], b[1:], n)
	}
	return n > 0 && (withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1) || withinEdits(a[1:], b[1:], n-1))
}
