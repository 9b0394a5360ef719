package middleware_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
	"github.com/distlock/distlock/middleware/httplock"
)

// textID is an id whose text comes from a function.
type textID func() ([]byte, error)

func (id textID) MarshalText() ([]byte, error) { return id() }

func TestAClientIsToldWhyAKeyIsInvalidAndNothingOfTheProgram(t *testing.T) {
	const scope distlock.Scope = "stock"
	const (
		badField = "a field of the JSON body has a value that is not valid for it"
		unfit    = "a value is malformed, or of a kind that cannot name a lock, such as a float, an object or a list"
	)
	type order struct {
		ID    any
		Units int64 `json:",string"`
		At    time.Time
		Cents *big.Int
	}
	byID := keyfunc.Of(scope, keyfunc.JSON(func(o order) any { return o.ID }))
	posted := func(body string) error {
		return byID(t.Context(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))).Err()
	}
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"a quoted number":  {posted(`{"id":"a","units":"x"}`), badField},
		"a time":           {posted(`{"id":"a","at":1}`), badField},
		"a big number":     {posted(`{"id":"a","cents":"x"}`), badField},
		"bad syntax":       {posted(`{"id"`), "the body is not the JSON expected: unexpected end of JSON input"},
		"a float":          {posted(`{"id":1.5}`), unfit},
		"an object":        {posted(`{"id":{"a":1}}`), unfit},
		"a list":           {posted(`{"id":[1]}`), unfit},
		"a failed method":  {scope.Key(textID(func() ([]byte, error) { return nil, errors.New("shop.ID is bad") })).Err(), unfit},
		"a nil embedded":   {scope.Key(struct{ *big.Int }{}).Err(), unfit},
		"a wrapped error":  {fmt.Errorf("shop.Buy: %w", scope.Key("").Err()), `value 1 for scope "stock": it is empty`},
		"a handmade error": {fmt.Errorf("%w: no cart", distlock.ErrInvalidKey), "no cart"},
	} {
		w, want := httptest.NewRecorder(), "distlock: invalid key: "+c.want
		httplock.WriteError(w, nil, c.err)
		var problem struct{ Detail string }
		if err := json.Unmarshal(w.Body.Bytes(), &problem); err != nil || w.Code != http.StatusBadRequest || problem.Detail != want {
			t.Errorf("%s: HTTP answers %d %s", name, w.Code, w.Body)
		}
		if got := grpclock.Status(c.err); got.Code() != codes.InvalidArgument || got.Message() != want {
			t.Errorf("%s: gRPC answers %v", name, got)
		}
	}
}

// A generated method makes its key with no selector around it to recover.
func TestAValueThatPanicsInAServiceIsNotBlamedOnTheClient(t *testing.T) {
	err := distlock.Scope("stock").Key(textID(nil)).Err()
	if status, code := httplock.StatusCode(err), grpclock.Status(err).Code(); status != http.StatusInternalServerError || code != codes.Internal {
		t.Errorf("got %d and %v", status, code)
	}
}
