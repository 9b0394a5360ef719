package keyfunc_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

func measure(b *testing.B, name string, key func() distlock.Key) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := key().Err(); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	run := func(name string, value keyfunc.Value[*http.Request], r *http.Request, body string) {
		key := keyfunc.Of(stock, value)
		measure(b, name, func() distlock.Key {
			r.Body = io.NopCloser(strings.NewReader(body))
			return key(b.Context(), r)
		})
	}
	for _, size := range []int{8, 8000} {
		id := strings.Repeat("x", size)
		r := post("id="+id, "", "")
		r.SetPathValue("id", id)
		r.Header.Set("Id", id)
		run(fmt.Sprint("Path/id=", size), keyfunc.Path("id"), r, "")
		run(fmt.Sprint("Query/id=", size), keyfunc.Query("id"), r, "")
		run(fmt.Sprint("Header/id=", size), keyfunc.Header("id"), r, "")
	}
	for _, size := range []int{64, 1_000_000} {
		pad := strings.Repeat("x", size)
		run(fmt.Sprint("JSON/body=", size), keyfunc.JSON(orderID), post("", "", ""), `{"id":42,"pad":"`+pad+`"}`)
		run(fmt.Sprint("JSONZero/body=", size), keyfunc.JSON(orderID), post("", "", ""), `{"id":0,"pad":"`+pad+`"}`)
		run(fmt.Sprint("Form/body=", size), keyfunc.Form("id"), post("", form, ""), "id=42&pad="+pad)
	}
}

func BenchmarkArguments(b *testing.B) {
	bind := func(selector distlock.ArgSelector, arg any) func() distlock.Key {
		key, err := selector([]reflect.Type{reflect.TypeOf(arg)})
		if err != nil {
			b.Fatal(err)
		}
		args := []reflect.Value{reflect.ValueOf(arg)}
		return func() distlock.Key { return key(args) }
	}
	field := keyfunc.Of(stock, keyfunc.Field(orderID))
	measure(b, "Field", func() distlock.Key { return field(context.Background(), order{ID: 4242}) })
	measure(b, "Args", bind(keyfunc.Args(stock, 0), 4242))
	each := keyfunc.Each(stock, keyfunc.Field(itemIDs))
	for _, size := range []int{2, 1024} {
		cart := order{Items: make([]item, size)}
		for i := range cart.Items {
			cart.Items[i].ID = int64(i)
		}
		measure(b, fmt.Sprint("Each/keys=", size), func() distlock.Key { return each(context.Background(), cart) })
		measure(b, fmt.Sprint("EachArg/keys=", size), bind(keyfunc.EachArg(stock, 0), itemIDs(cart)))
	}
}
