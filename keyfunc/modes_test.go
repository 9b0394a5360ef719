package keyfunc_test

import (
	"context"
	"reflect"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

const tenant distlock.Scope = "tenant"

func TestASelectorsModeStaysOnItsOwnLocks(t *testing.T) {
	self := keyfunc.Field(func(id int) int { return id })
	byTenant, byProduct := keyfunc.Of(tenant, self), keyfunc.Of(stock, self)
	tenantArg, productArg := keyfunc.Args(tenant, 0), keyfunc.Args(stock, 0)
	for _, c := range []struct {
		key  distlock.KeyFunc[int]
		args distlock.ArgSelector
		want distlock.Key
	}{
		{keyfunc.Shared(byProduct), keyfunc.SharedArgs(productArg), stock.Key(7).Shared()},
		{
			keyfunc.All(keyfunc.MaxHolders(3, byTenant), byProduct),
			keyfunc.AllArgs(keyfunc.MaxHoldersArgs(3, tenantArg), productArg),
			distlock.All(tenant.Key(7).MaxHolders(3), stock.Key(7)),
		},
		{
			keyfunc.Shared(keyfunc.All(byTenant, keyfunc.Exclusive(byProduct))),
			keyfunc.SharedArgs(keyfunc.AllArgs(tenantArg, keyfunc.ExclusiveArgs(productArg))),
			distlock.All(tenant.Key(7).Shared(), stock.Key(7).Exclusive()),
		},
	} {
		expect(t, c.key(t.Context(), 7), c.want)
		keyOf, err := c.args([]reflect.Type{reflect.TypeFor[int]()})
		if err != nil {
			t.Fatal(err)
		}
		expect(t, keyOf([]reflect.Value{reflect.ValueOf(7)}), c.want)
	}
}

func TestAllStopsAtTheFirstInvalidKey(t *testing.T) {
	later := func(context.Context, int) distlock.Key { t.Error("it went on"); return stock.Key(1) }
	expect(t, keyfunc.All(keyfunc.MaxHolders(3, keyfunc.Of(tenant, constant(""))), later)(t.Context(), 0), "empty")
}
