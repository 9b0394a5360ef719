package keyfunc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	forms "mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

func click(body string, header ...string) *http.Request {
	r := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/orders", strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return r
}

func TestIdempotencyKeyIsOneLockWithOrWithoutQuotes(t *testing.T) {
	key := keyfunc.Of("order", keyfunc.IdempotencyKey())
	for _, text := range []string{`a-1`, `"a-1"`, ` "a-1" `} {
		if got := key(t.Context(), click("", "idempotency-key", text)); got != distlock.Scope("order").Key("a-1") {
			t.Errorf("%s gives %v, %v", text, got, got.Err())
		}
	}
	for _, r := range []*http.Request{click(""), click("", "Idempotency-Key", `""`), click("", "Idempotency-Key", "a", "Idempotency-Key", "b")} {
		if got := key(t.Context(), r); !errors.Is(got.Err(), distlock.ErrInvalidKey) {
			t.Errorf("%v gives %v", r.Header, got)
		}
	}
}

func TestBodyDigestTellsOrdersApartAndNotClicks(t *testing.T) {
	key := func(r *http.Request) distlock.Key { return keyfunc.Of("order", keyfunc.BodyDigest())(t.Context(), r) }
	form := func(product string) *http.Request {
		var body strings.Builder
		w := forms.NewWriter(&body) // with a random boundary
		if err := errors.Join(w.WriteField("product", product), w.Close()); err != nil {
			t.Fatal(err)
		}
		return click(body.String(), "Content-Type", w.FormDataContentType())
	}
	for _, order := range []func(string) *http.Request{form, func(body string) *http.Request { return click(body) }} {
		first, second, other := key(order("tea")), key(order("tea")), key(order("coffee"))
		if first.Err() != nil || first != second || first == other {
			t.Errorf("two clicks give %v and %v, and another order %v", first, second, other)
		}
	}

	r := click("tea")
	key(r)
	if body, _ := io.ReadAll(r.Body); string(body) != "tea" {
		t.Errorf("the handler reads %q", body)
	}
	if err := key(r).Err(); !errors.Is(err, keyfunc.ErrMiswired) {
		t.Errorf("a body that has been read gives %v", err)
	}
	for _, body := range []string{"", strings.Repeat("x", keyfunc.MaxBody+1)} {
		if err := key(click(body)).Err(); !errors.Is(err, distlock.ErrInvalidKey) || errors.Is(err, keyfunc.ErrMiswired) {
			t.Errorf("a body of %d bytes gives %v", len(body), err)
		}
	}
}

func ExampleOnce() {
	order := keyfunc.Once(time.Hour, keyfunc.Of("order", keyfunc.IdempotencyKey()))
	key := keyfunc.All(order, keyfunc.Of("stock", keyfunc.Query("product")))

	r := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/orders?product=42", nil)
	r.Header.Set("Idempotency-Key", "7")
	want := distlock.All(distlock.Scope("order").Key(7).Once(time.Hour), distlock.Scope("stock").Key(42))
	fmt.Println(key(r.Context(), r) == want)
	// Output: true
}

func ExampleBodyDigest() {
	key := keyfunc.Of("order", keyfunc.Header("X-User"), keyfunc.BodyDigest())
	order := func(user string) distlock.Key {
		r := httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/orders", strings.NewReader("tea"))
		r.Header.Set("X-User", user)
		return key(r.Context(), r)
	}
	first, second := order("ann"), order("ann")
	fmt.Println(first == second, first == order("bob"))
	// Output: true false
}
