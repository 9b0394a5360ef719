package keyfunc

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/distlock/distlock/internal/keyenc"
)

// Param selects a textual parameter that a caller can send more than once, such
// as a cookie. all returns every occurrence. The key is invalid if there is none,
// or if they are not spellings of one value, since the handler might read any of
// them. what names the parameter in errors, as in `the cookie "cart"`.
func Param[T any](what string, all func(context.Context, T) ([]string, error)) Value[T] {
	if all == nil {
		panic("distlock: keyfunc.Param needs a function")
	}
	return func(ctx context.Context, input T) (any, error) {
		texts, err := all(ctx, input)
		if err != nil {
			return nil, err
		}
		return only(what, texts...)
	}
}

func only(what string, texts ...string) (any, error) {
	switch {
	case len(texts) == 0:
		return nil, fmt.Errorf("%s is missing", what)
	case !agree(texts):
		return nil, fmt.Errorf("%s is repeated with different values", what)
	case strings.TrimSpace(texts[0]) == "":
		return nil, fmt.Errorf("%s is empty", what)
	}
	return texts[0], nil
}

// agree reports whether all of texts would name the same lock.
func agree(texts []string) bool {
	if len(texts) == 1 {
		return true
	}
	// Text that is no value has an empty form, and the first is refused later.
	first, _ := keyenc.AppendValue(nil, texts[0])
	var other []byte
	for _, text := range texts[1:] {
		if other, _ = keyenc.AppendValue(other[:0], text); !bytes.Equal(first, other) {
			return false
		}
	}
	return true
}
