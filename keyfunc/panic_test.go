package keyfunc_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

func TestAPanicInASelectorIsTheProgramsMistakeAndIsNotQuoted(t *testing.T) {
	var absent *item
	for name, value := range map[string]keyfunc.Value[*http.Request]{
		"Field at a nil":        keyfunc.Field(func(*http.Request) int64 { return absent.ID }),
		"Field at an assertion": keyfunc.Field(func(r *http.Request) string { return r.Context().Value(item{}).(string) }),
		"Field on purpose":      keyfunc.Field(func(*http.Request) int { panic([]string{"secret"}) }),
		"JSON on purpose":       keyfunc.JSON(func(order) int { panic("secret") }),
		"JSON at its own nil":   keyfunc.JSON(func(order) int64 { return absent.ID }),
		"Param":                 keyfunc.Param("it", func(context.Context, *http.Request) ([]string, error) { panic("secret") }),
		"Value":                 func(context.Context, *http.Request) (any, error) { panic(errors.New("secret")) },
	} {
		err := keyOf(value, post("", "", `{"id":1}`)).Err()
		panicked, ok := errors.AsType[*keyfunc.PanicError](err)
		if !ok || !errors.Is(err, keyfunc.ErrMiswired) || !errors.Is(err, distlock.ErrInvalidKey) {
			t.Fatalf("%s gave %v", name, err)
		}
		if err.Error() != "distlock: invalid key: the selector is miswired: it panicked" {
			t.Errorf("%s reads %q", name, err)
		}
		if panicked.Value == nil || !strings.Contains(string(panicked.Stack), t.Name()+".func") {
			t.Errorf("%s left %v for the log, at %s", name, panicked.Value, panicked.Stack)
		}
	}
}

func TestAGapInARecursiveDocumentIsTheClientsMistake(t *testing.T) {
	type node struct {
		ID       int
		Parent   *node
		Children []node
	}
	aunt := keyfunc.JSON(func(n node) int { return n.Parent.Parent.Children[1].ID })
	expect(t, keyOf(aunt, post("", "", `{"parent":{}}`)), "missing or null")
}

func TestAGapInAnArrayOrAMapIsTheClientsMistake(t *testing.T) {
	type transfer struct {
		Pair   [2]*item
		Legs   []item
		ByRole map[string]*item
	}
	for name, get := range map[string]func(transfer) int64{
		"array": func(d transfer) int64 { return d.Pair[1].ID },
		"third": func(d transfer) int64 { return d.Legs[2].ID },
		"map":   func(d transfer) int64 { return d.ByRole["payer"].ID },
	} {
		t.Run(name, func(t *testing.T) { expect(t, keyOf(keyfunc.JSON(get), post("", "", `{}`)), "missing or null") })
	}
}

func TestASelectorMayStillAbortTheRequest(t *testing.T) {
	defer func() {
		if got, _ := recover().(error); !errors.Is(got, http.ErrAbortHandler) {
			t.Errorf("the panic was %v", got)
		}
	}()
	keyOf(keyfunc.Field(func(*http.Request) int { panic(http.ErrAbortHandler) }), post("", "", ""))
}

type unprintable struct{}

func (unprintable) MarshalText() ([]byte, error) { panic("secret") }

func TestAPanicInAValuesMethodIsNotQuotedEither(t *testing.T) {
	err := keyfunc.Of(stock, constant(unprintable{}))(t.Context(), 0).Err()
	panicked, ok := errors.AsType[*keyfunc.PanicError](err)
	if !ok || strings.Contains(err.Error(), "secret") || !strings.Contains(fmt.Sprint(panicked.Value), "secret") {
		t.Errorf("got %v", err)
	}
}
