package keyenc

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

const uuidSize = 16

var errEmpty = errors.New("it is empty")

// appendText appends the one spelling that all spellings of an id share.
func appendText(dst []byte, text string) ([]byte, error) {
	if len(text) > MaxSize {
		return nil, ErrTooLong
	}
	text = canonicalInteger(strings.TrimSpace(text))
	if text == "" {
		return nil, errEmpty
	}
	if id, ok := parseUUID(text); ok {
		return appendUUID(dst, id[:]), nil
	}
	return append(dst, text...), nil
}

// canonicalInteger drops the plus sign and leading zeros of a decimal integer of
// any length. Other text is returned as it is.
func canonicalInteger(text string) string {
	digits, negative := strings.CutPrefix(text, "-")
	if !negative {
		digits = strings.TrimPrefix(text, "+")
	}
	if digits == "" || strings.ContainsFunc(digits, isNotDigit) {
		return text
	}
	digits = strings.TrimLeft(digits, "0")
	switch {
	case digits == "":
		return "0"
	case negative:
		return "-" + digits
	}
	return digits
}

func isNotDigit(r rune) bool { return r < '0' || r > '9' }

func parseUUID(text string) (id [uuidSize]byte, ok bool) {
	const urn = "urn:uuid:"
	if len(text) > len(urn) && strings.EqualFold(text[:len(urn)], urn) {
		text = text[len(urn):]
	}
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	if len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' {
		text = text[:8] + text[9:13] + text[14:18] + text[19:23] + text[24:]
	}
	if len(text) != 2*uuidSize {
		return id, false
	}
	_, err := hex.Decode(id[:], []byte(text))
	return id, err == nil
}

// appendUUID has to agree with two other readings of the same input. Sixteen
// bytes may be text, and 32 hex digits may be a decimal integer, so a UUID takes
// the spelling of whichever it could be mistaken for.
func appendUUID(dst, id []byte) []byte {
	if text := bytes.TrimSpace(id); len(text) > 0 && isText(id) {
		return append(dst, canonicalInteger(string(text))...)
	}
	return append(dst, canonicalInteger(hex.EncodeToString(id))...)
}

// isText reports whether b is UTF-8 with no control characters but white space.
func isText(b []byte) bool {
	return utf8.Valid(b) && !bytes.ContainsFunc(b, func(r rune) bool {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	})
}
