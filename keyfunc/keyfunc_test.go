package keyfunc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
)

const stock distlock.Scope = "stock"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type item struct {
	ID int64 `json:"id"`
}

type order struct {
	ID     int64   `json:"id"`
	Gift   *item   `json:"gift"`
	Items  []item  `json:"items"`
	Coupon *string `json:"coupon"`
}

func orderID(o order) int64 { return o.ID }

func itemIDs(o order) []int64 {
	ids := make([]int64, len(o.Items))
	for i, each := range o.Items {
		ids[i] = each.ID
	}
	return ids
}

// expect checks got against a Key, or against part of an invalid key's reason.
func expect(t *testing.T, got distlock.Key, want any) {
	t.Helper()
	if reason, ok := want.(string); ok {
		if err := got.Err(); !errors.Is(err, distlock.ErrInvalidKey) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v (%v), want an invalid key because %q", got, err, reason)
		}
	} else if got.Err() != nil || got != want {
		t.Errorf("got %v (%v), want %v", got, got.Err(), want)
	}
}

func constant(value any) keyfunc.Value[int] {
	return func(context.Context, int) (any, error) { return value, nil }
}

func TestOfMakesOneLockAndEachOnePerMember(t *testing.T) {
	of := func(a, b any) distlock.Key { return keyfunc.Of(stock, constant(a), constant(b))(t.Context(), 0) }
	each := func(a, b any) distlock.Key { return keyfunc.Each(stock, constant(a), constant(b))(t.Context(), 0) }
	expect(t, of("1", 23), stock.Key(1, 23))
	expect(t, of(1, []int{2}), "use Each")
	expect(t, each(2, "01"), distlock.Each(stock, 1, 2))
	expect(t, each([]string{"3", "1"}, &[2]int{2, 1}), distlock.Each(stock, 1, 2, 3))
	expect(t, each([]byte("abc"), [16]byte{1}), distlock.All(stock.Key("abc"), stock.Key([16]byte{1})))
	expect(t, each([]int{}, 1), stock.Key(1))
	expect(t, each([]int{}, []int(nil)), "empty")
	expect(t, each(1, nil), "nil")
	expect(t, each(1, []any{2, 2.5}), "float64")
	expect(t, each([]int{}, make([]int, 1025)), "at most 1024")
	expect(t, keyfunc.Fixed[int](distlock.Name("job"))(t.Context(), 7), distlock.Name("job"))
}

func TestFieldRefusesWhatIsNotThere(t *testing.T) {
	gift := keyfunc.Of(stock, keyfunc.Field(func(o *order) int64 { return o.Gift.ID }))
	expect(t, gift(t.Context(), &order{Gift: &item{}}), stock.Key(0))
	expect(t, keyfunc.Of(stock, keyfunc.Field(func(o *order) *string { return o.Coupon }))(t.Context(), &order{}), "nil")
	nilSafe := keyfunc.Of(stock, keyfunc.Field(func(*order) int64 { return 0 }))
	if err := nilSafe(t.Context(), nil).Err(); !errors.Is(err, keyfunc.ErrMiswired) {
		t.Errorf("a nil input gave %v", err)
	}
}

func TestArgsSelectByPosition(t *testing.T) {
	locks := distlock.New(memlock.New())
	held := func(ctx context.Context, _ string, _ int, _ ...int64) ([]distlock.Key, error) {
		return locks.List(ctx, "")
	}
	for want, selector := range map[distlock.Key]distlock.ArgSelector{
		stock.Key(7):                  keyfunc.Args(stock, 1),
		stock.Key(7, "a"):             keyfunc.Args(stock, 1, 0),
		distlock.Each(stock, 7, 8, 9): keyfunc.EachArg(stock, 1, 2),
	} {
		keys, err := distlock.WrapArgs(locks, selector, held)(t.Context(), "a", 7, 8, 9)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, distlock.All(keys...), want)
	}
}

func TestMistakesPanicAtWiring(t *testing.T) {
	wrap := func(selector distlock.ArgSelector) {
		distlock.WrapArgs(distlock.New(memlock.New()), selector, func(context.Context, int, []int, []order) error { return nil })
	}
	for want, wire := range map[string]func(){
		`scope "my stock"`:            func() { keyfunc.Of("my stock", keyfunc.Path("id")) },
		`scope ""`:                    func() { keyfunc.Args("", 0) },
		"MaxHolders(0)":               func() { keyfunc.MaxHolders(0, keyfunc.Of(stock, keyfunc.Path("id"))) },
		"MaxHolders(-1)":              func() { keyfunc.MaxHoldersArgs(-1, keyfunc.Args(stock, 0)) },
		"All was given a nil":         func() { keyfunc.All(keyfunc.Of(stock, keyfunc.Path("id")), nil) },
		"SharedArgs was given a nil":  func() { keyfunc.SharedArgs(nil) },
		"argument 4 is out of range":  func() { wrap(keyfunc.AllArgs(keyfunc.Args(stock, 0), keyfunc.SharedArgs(keyfunc.Args(stock, 4)))) },
		"Value is nil":                func() { keyfunc.Each(stock, keyfunc.Path("id"), nil) },
		"name is empty":               func() { keyfunc.Fixed[int](distlock.Name(" ")) },
		`not "{id}"`:                  func() { keyfunc.Path("{id}") },
		`query parameter, not ""`:     func() { keyfunc.Query("") },
		"Field needs a function":      func() { keyfunc.Field[int, int](nil) },
		"a float64 cannot":            func() { keyfunc.Field(func(int) float64 { return 0 }) },
		"field that identifies it":    func() { keyfunc.JSON(func(o order) []item { return o.Items }) },
		"argument 3 is out of range":  func() { wrap(keyfunc.Args(stock, 0, 3)) },
		"argument -1 is out of range": func() { wrap(keyfunc.Args(stock, -1)) },
		"argument 1: a []int":         func() { wrap(keyfunc.Args(stock, 1)) },
		"argument 2: a keyfunc_test":  func() { wrap(keyfunc.EachArg(stock, 2)) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "distlock:") || !strings.Contains(got, want) {
					t.Errorf("the panic was %s", got)
				}
			}()
			wire()
		})
	}
}

func (i *item) GetID() int64 {
	if i == nil {
		return 0
	}
	return i.ID
}

func TestFieldRefusesANilPointerInAnInterface(t *testing.T) {
	type withID interface{ GetID() int64 }
	expect(t, keyfunc.Of(stock, keyfunc.Field(withID.GetID))(t.Context(), (*item)(nil)), "no input")
}
