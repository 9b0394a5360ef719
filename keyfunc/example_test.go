package keyfunc_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

func ExampleOf() {
	const Seat distlock.Scope = "seat"
	key := keyfunc.Of(Seat, keyfunc.Query("flight"), keyfunc.Query("seat"))

	r := httptest.NewRequest(http.MethodPost, "/book?flight=0042&seat=7C", nil)
	fmt.Println(key(r.Context(), r) == Seat.Key(42, "7C"))
	// Output: true
}

func ExampleEach() {
	const Account distlock.Scope = "account"
	key := keyfunc.Each(Account, keyfunc.Query("from"), keyfunc.Query("to"))

	r := httptest.NewRequest(http.MethodPost, "/transfer?from=2&to=1", nil)
	fmt.Println(key(r.Context(), r) == distlock.All(Account.Key(1), Account.Key(2)))
	// Output: true
}

func ExampleFixed() {
	key := keyfunc.Fixed[*http.Request](distlock.Name("reindex"))
	fmt.Println(key(context.Background(), nil))
	// Output: reindex
}

func ExamplePath() {
	key := keyfunc.Of(stock, keyfunc.Path("id"))
	mux := http.NewServeMux()
	mux.HandleFunc("POST /buy/{id}", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(key(r.Context(), r) == stock.Key(42))
	})
	mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/buy/042", nil))
	// Output: true
}

func ExampleQuery() {
	r := httptest.NewRequest(http.MethodPost, "/buy?id=1&id=2", nil)
	fmt.Println(keyfunc.Of(stock, keyfunc.Query("id"))(r.Context(), r).Err())
	// Output: distlock: invalid key: the query parameter "id" is repeated with different values
}

func ExampleHeader() {
	r := httptest.NewRequest(http.MethodPost, "/pay", nil)
	fmt.Println(keyfunc.Of("payment", keyfunc.Header("Idempotency-Key"))(r.Context(), r).Err())
	// Output: distlock: invalid key: the header "Idempotency-Key" is missing
}

func ExampleForm() {
	r := httptest.NewRequest(http.MethodPost, "/buy", strings.NewReader("id=42"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	key := keyfunc.Of(stock, keyfunc.Form("id"))(r.Context(), r)
	fmt.Println(key == stock.Key(42), r.FormValue("id"))
	// Output: true 42
}

func ExampleJSON() {
	type Cart struct{ Products []int64 }
	key := keyfunc.Each(stock, keyfunc.JSON(func(c Cart) []int64 { return c.Products }))

	r := httptest.NewRequest(http.MethodPost, "/checkout", strings.NewReader(`{"products": [7, 3]}`))
	fmt.Println(key(r.Context(), r) == distlock.Each(stock, 3, 7))
	// Output: true
}

func ExampleField() {
	type Signup struct{ Email string }
	const User distlock.Scope = "user"
	key := keyfunc.Of(User, keyfunc.Field(func(s Signup) string { return strings.ToLower(s.Email) }))

	fmt.Println(key(context.Background(), Signup{"Kim@Example.com"}) == User.Key("kim@example.com"))
	// Output: true
}

func ExampleParam() {
	cookie := keyfunc.Param(`the cookie "cart"`, func(_ context.Context, r *http.Request) (values []string, _ error) {
		for _, c := range r.CookiesNamed("cart") {
			values = append(values, c.Value)
		}
		return values, nil
	})
	r := httptest.NewRequest(http.MethodPost, "/checkout", nil)
	fmt.Println(keyfunc.Of("cart", cookie)(r.Context(), r).Err())
	// Output: distlock: invalid key: the cookie "cart" is missing
}

func ExampleBody() {
	fromXML := func(_ context.Context, r *http.Request) (any, error) {
		body, err := keyfunc.Body(r)
		if err != nil {
			return nil, err
		}
		var doc struct{ ID string }
		err = xml.Unmarshal(body, &doc)
		return doc.ID, err
	}
	r := httptest.NewRequest(http.MethodPost, "/buy", strings.NewReader("<Buy><ID>42</ID></Buy>"))
	fmt.Println(keyfunc.Of(stock, fromXML)(r.Context(), r) == stock.Key(42))
	// Output: true
}

func ExampleArgs() {
	locks := distlock.New(memlock.New())
	reduce := distlock.WrapArgs(locks, keyfunc.Args(stock, 0), func(ctx context.Context, product int64, units int) error {
		_, err := distlock.Token(ctx, stock.Key(product))
		fmt.Println(units, "units; held:", err == nil)
		return err
	})
	fmt.Println(reduce(context.Background(), 42, 3))
	// Output:
	// 3 units; held: true
	// <nil>
}

func ExampleEachArg() {
	locks := distlock.New(memlock.New())
	transfer := distlock.WrapArgs(locks, keyfunc.EachArg("account", 0, 1), func(ctx context.Context, from, to string) error {
		held, err := locks.List(ctx, "account")
		fmt.Println(from, "to", to, "under", len(held), "locks")
		return err
	})
	fmt.Println(transfer(context.Background(), "savings", "current"))
	// Output:
	// savings to current under 2 locks
	// <nil>
}
