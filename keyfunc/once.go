package keyfunc

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/distlock/distlock"
)

// Once returns key with its success remembered for the window, for a guard that takes
// other locks too. See [distlock.Key.Once]. It panics if the window makes no sense.
func Once[T any](window time.Duration, key distlock.KeyFunc[T]) distlock.KeyFunc[T] {
	return withMode("Once", key, once(window))
}

// OnceArgs is [Once] for the selectors of [distlock.WrapArgs].
func OnceArgs(window time.Duration, key distlock.ArgSelector) distlock.ArgSelector {
	return argsWithMode("OnceArgs", key, once(window))
}

func once(window time.Duration) mode {
	must(distlock.CheckOptions(distlock.Once(window)))
	return func(key distlock.Key) distlock.Key { return key.Once(window) }
}

// IdempotencyKey selects the Idempotency-Key header, with or without quotes around it.
// Clients choose it, so put the user beside it, or one could use up another's keys:
//
//	keyfunc.Of(Order, user, keyfunc.IdempotencyKey())
func IdempotencyKey() Value[*http.Request] {
	const name = "Idempotency-Key"
	return Param(describe("header", name), func(_ context.Context, r *http.Request) ([]string, error) {
		var keys []string
		for _, key := range r.Header[name] {
			keys = append(keys, strings.Trim(key, `" `))
		}
		return keys, nil
	})
}

// BodyDigest selects the SHA-256 of the request's body, for clients that send no key of
// their own. The body is read as by [Body], and must not be empty. A multipart body's
// boundary is left out, since browsers choose a new one for each click.
//
// Only the body counts, so put the user beside it, and whatever matters in the URL:
//
//	keyfunc.Of(Order, user, keyfunc.Path("shop"), keyfunc.BodyDigest())
func BodyDigest() Value[*http.Request] {
	return func(_ context.Context, r *http.Request) (any, error) {
		body, err := Body(r)
		switch {
		case err != nil:
			return nil, err
		case len(body) == 0 && r.ContentLength > 0:
			return nil, fmt.Errorf("%w: the body was read before the guard", ErrMiswired)
		case len(body) == 0:
			return nil, errors.New("the body is empty")
		}
		media, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if boundary := params["boundary"]; strings.HasPrefix(media, "multipart/") && boundary != "" {
			body = bytes.ReplaceAll(body, []byte("--"+boundary), []byte("--"))
		}
		digest := sha256.Sum256(body)
		return hex.EncodeToString(digest[:]), nil
	}
}
