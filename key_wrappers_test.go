package distlock_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
)

type (
	// column is shaped like pgtype's types: a Valuer and nothing else.
	column struct {
		value any
		err   error
	}
	numeric  struct{ column }
	optional struct{ id *int }
	nullTime struct {
		time.Time
		Valid bool
	}
	booking struct {
		time.Time
		Room string
	}
	seat struct {
		uuid.UUID
		Row int
	}
	version struct {
		uuid.UUID
		Suffix string
	}
	// document and encrypted are shaped like an ORM's JSON and encrypted columns.
	document   struct{ content any }
	encrypted  struct{ plain string }
	selfValuer struct{}
	panicky    struct{}
	anyText    struct{ encoding.TextMarshaler }
)

func (c column) Value() (driver.Value, error)   { return c.value, c.err }
func (numeric) Float64Value() (float64, error)  { return 0, nil }
func (v version) MarshalText() ([]byte, error)  { return []byte(v.String() + v.Suffix), nil }
func (selfValuer) Value() (driver.Value, error) { return selfValuer{}, nil }
func (panicky) MarshalText() ([]byte, error)    { panic("not today") }
func (o optional) MarshalText() ([]byte, error) { return json.Marshal(o.id) }

func (d document) Value() (driver.Value, error) { return json.Marshal(d.content) }

func (e encrypted) Value() (driver.Value, error) { return uuid.NewString() + e.plain, nil }

func valid[T any](value T) sql.Null[T] { return sql.Null[T]{V: value, Valid: true} }

func TestWrapperIsTheLockOfTheValueInside(t *testing.T) {
	id, noon := uuid.MustParse("f47ac10b-58cc-4372-a567-0e02b2c3d479"), time.Date(2027, 1, 2, 12, 0, 0, 0, time.Local)
	for inside, wrappers := range map[any][]any{
		42: {
			sql.NullInt64{Int64: 42, Valid: true}, &sql.NullInt16{Int16: 42, Valid: true}, sql.NullString{String: "042", Valid: true},
			valid(productID(42)), valid(valid(new(42))), column{value: int64(42)}, numeric{column{value: "42"}}, optional{new(42)},
			json.Number("42"), struct{ *big.Int }{big.NewInt(42)}, struct{ sql.Null[int] }{valid(42)},
		},
		uint64(math.MaxUint64): {valid(uint64(math.MaxUint64))},
		id: {
			uuid.NullUUID{UUID: id, Valid: true}, valid([16]byte(id)), column{value: id.String()}, column{value: id[:]},
			struct{ uuid.UUID }{id}, anyText{id}, version{id, ""},
		},
		id.String() + "-b": {version{id, "-b"}},
		noon:               {sql.NullTime{Time: noon, Valid: true}, nullTime{noon, true}, struct{ *time.Time }{&noon}, struct{ embeddedTime }{embeddedTime{noon}}},
		"null":             {valid("null"), []byte("null"), column{value: "null"}},
		"42.0":             {column{value: "42.0"}},
	} {
		for _, wrapper := range wrappers {
			if got := Stock.Key(wrapper); got != Stock.Key(inside) || got.Err() != nil {
				t.Errorf("%#v is not the lock of %v (%v)", wrapper, inside, got.Err())
			}
			wantErr(t, keyenc.CheckType(reflect.TypeOf(wrapper)), nil)
		}
	}
}

func TestWrapperThatWouldGiveAWrongLockSaysWhy(t *testing.T) {
	id, now, loop := uuid.New(), time.Now(), &anyText{}
	loop.TextMarshaler = loop
	for why, values := range map[string][]any{
		"not its Room": {booking{now, "red"}, booking{}, struct{ *booking }{&booking{now, "red"}}, valid(booking{now, "red"})},
		"not its Row": {seat{id, 7}, anyText{seat{id, 7}}, struct {
			sql.NullString
			Row int
		}{sql.NullString{String: "a", Valid: true}, 7}},
		"as floats":      {json.Number("42.0"), json.Number("1e3"), valid(json.Number("4.2")), valid(4.2), column{value: 4.2}, numeric{column{value: "42.0"}}},
		"no value today": {column{err: errors.New("no value today")}},
		"not today":      {panicky{}},
		"at each call":   {encrypted{"ann@example.com"}, valid(encrypted{"ann@example.com"})},
		"select its id":  {document{map[string]int{"id": 42, "stock": 7}}, column{value: `{"id":42}`}},
		"wraps itself":   {selfValuer{}, loop},
	} {
		for _, value := range values {
			wantErr(t, Stock.Key(value).Err(), distlock.ErrInvalidKey, why)
		}
	}
	wantErr(t, Stock.Key(panicky{}).Err(), keyenc.ErrPanicked)
	for _, refused := range []reflect.Type{reflect.TypeFor[*booking](), reflect.TypeFor[sql.NullFloat64]()} {
		if keyenc.CheckType(refused) == nil {
			t.Errorf("a guard could be wired to a %v", refused)
		}
	}
}

// Copying such a value, or writing it in decimal, would allocate at least its size.
func TestHugeValueIsRefusedUnread(t *testing.T) {
	const size = 4 << 20
	data := make([]byte, size)
	data[0] = 1
	n := new(big.Int).SetBytes(data)
	for _, value := range []any{
		data, json.RawMessage(data), net.IP(data), json.Number(data), valid(data), column{value: data},
		n, struct{ *big.Int }{n}, new(big.Rat).SetInt(n), new(big.Float).SetMantExp(big.NewFloat(1), 8*size),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := Stock.Key(value).Err()
		runtime.ReadMemStats(&after)
		wantErr(t, err, distlock.ErrInvalidKey, "8 KiB")
		if used := after.TotalAlloc - before.TotalAlloc; used > size/4 {
			t.Errorf("refusing a %T allocated %d bytes", value, used)
		}
	}
}

func absentValues() []any {
	return []any{
		nil, "", []byte(nil), (*int)(nil), (*time.Time)(nil), (*uuid.UUID)(nil), (*big.Int)(nil), (*sql.NullString)(nil),
		sql.NullString{}, sql.NullString{String: "stale"}, sql.NullInt64{}, sql.NullBool{}, sql.NullTime{}, sql.Null[uuid.UUID]{},
		uuid.NullUUID{}, uuid.NullUUID{UUID: uuid.Max}, struct{ uuid.NullUUID }{}, struct{ sql.NullInt32 }{}, column{}, optional{}, nullTime{},
		struct{ *time.Time }{}, struct{ *uuid.UUID }{}, struct{ *big.Int }{}, struct{ *embeddedTime }{}, struct{ driver.Valuer }{},
		anyText{}, anyText{(*big.Int)(nil)}, anyText{uuid.NullUUID{}}, anyText{optional{}},
		json.Number(""), json.RawMessage("null"), document{}, net.IP(nil), netip.Addr{},
	}
}

// wrapRandomly puts value in up to a dozen pointers and wrappers.
func wrapRandomly(random *rand.Rand, value any) any {
	for range random.IntN(12) {
		switch inner := value; random.IntN(4) {
		case 0:
			value = &inner
		case 1:
			value = valid(inner)
		case 2:
			value = column{value: inner}
		case 3:
			if text, ok := inner.(encoding.TextMarshaler); ok {
				value = anyText{text}
			}
		}
	}
	return value
}

func TestNoAbsentValueNamesALock(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, absent := range absentValues() {
		for range 200 {
			if value := wrapRandomly(random, absent); !errors.Is(Stock.Key(value).Err(), distlock.ErrInvalidKey) {
				t.Fatalf("%#v, as %#v, names a lock, which other absent values would share", absent, value)
			}
		}
	}
}

// randomValue returns a value of a random type, built up from leaves.
func randomValue(random *rand.Rand, leaves []any, depth int) reflect.Value {
	if depth == 0 {
		if leaf := leaves[random.IntN(len(leaves))]; leaf != nil {
			return reflect.ValueOf(leaf)
		}
		return reflect.ValueOf(new(any)).Elem()
	}
	inner := randomValue(random, leaves, depth-1)
	t := inner.Type()
	switch random.IntN(7) {
	case 0:
		return reflect.Zero(t)
	case 1:
		return reflect.Zero(reflect.PointerTo(t))
	case 2:
		return reflect.Append(reflect.Zero(reflect.SliceOf(t)), inner)
	case 3:
		return reflect.Zero(reflect.ArrayOf(16*random.IntN(2), t))
	case 4:
		return reflect.Zero(reflect.MapOf(reflect.TypeFor[string](), t))
	case 5:
		outer := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "ID", Type: t}, {Name: "Valid", Type: t}}))
		outer.Elem().Field(0).Set(inner)
		return outer
	}
	return reflect.ValueOf(new(wrapRandomly(random, inner.Interface())))
}

func TestNoValueMakesKeyPanic(t *testing.T) {
	type selfPointer *selfPointer
	var pointer selfPointer
	pointer = &pointer
	text, null := &anyText{}, &sql.Null[any]{Valid: true}
	text.TextMarshaler, null.V = text, null
	leaves := append(absentValues(),
		1, uint8(1), uintptr(1), 1.5, 1i, true, "a", make(chan int), nothing, errors.New("x"), time.Now(), time.Second, uuid.New(), big.NewInt(1),
		booking{}, seat{}, version{}, panicky{}, badText{}, selfValuer{}, pointer, text, null, reflect.ValueOf(1), product)
	random := rand.New(rand.NewPCG(5, 6))
	var accepted int
	for range 20_000 {
		value := randomValue(random, leaves, random.IntN(4)).Interface()
		key := Stock.Key(value)
		if key.Err() != nil {
			wantErr(t, key.Err(), distlock.ErrInvalidKey)
			continue
		}
		accepted++
		wantErr(t, keyenc.CheckType(reflect.TypeOf(value)), nil)
		if key != distlock.Each(Stock, value) {
			t.Fatalf("a %T names two locks", value)
		}
	}
	if accepted < 1000 {
		t.Errorf("only %d values made a key", accepted)
	}
}
