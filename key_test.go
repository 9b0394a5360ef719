package distlock_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/distlock/distlock"
)

// These names are a wire format, and were worked out by another program from the
// description in docs/keys.md. Changing one splits old and new instances.
func TestNamesNeverChange(t *testing.T) {
	for hash, key := range map[string]distlock.Key{
		"baa5d343514a6c67": Stock.Key(42),
		"1ca32653369b926e": Stock.Key(-7),
		"5815dd4881028e97": Stock.Key("sku-9"),
		"72cae6dd1f633e48": Stock.Key("SKU-9"),
		"e4b3cf67a4e36b90": Stock.Key(1, 23),
		"d042348738dbdb1e": Stock.Key(12, 3),
		"6a3b722aa4bbd192": Stock.Key(42, "eu"),
		"ae6fe2fb82e244cc": Stock.Key(true),
		"ce5d0fa9bd3dc9e3": Stock.Key(time.Date(2027, 1, 2, 3, 4, 5, 5e8, time.UTC)),
		"0eeab2da1b8d45ac": Stock.Key("F47AC10B-58CC-4372-A567-0E02B2C3D479"),
		"722f50ef27f845c0": Stock.Key("库存"),
	} {
		if key.String() != "stock:"+hash {
			t.Errorf("got %v, want stock:%s", key, hash)
		}
	}
}

type (
	productID    int32
	sku          string
	labelledID   int
	namedTime    time.Time
	embeddedTime struct{ time.Time }
	badText      struct{}
)

func (labelledID) MarshalText() ([]byte, error) { return []byte("label"), nil }
func (badText) MarshalText() ([]byte, error)    { return nil, errors.New("no text today") }

func TestEverySpellingOfAnIDIsOneLock(t *testing.T) {
	id := uuid.MustParse("f47ac10b-58cc-4372-a567-0e02b2c3d479")
	noon := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	elsewhere := noon.In(time.FixedZone("east", 8*3600))
	groups := [][]any{
		{42, int64(42), uint8(42), "42", "042", "+42", " 42 ", "\t+0042\n", []byte("42"), productID(42), new(productID(42)), new(new(42)), sku("42"), labelledID(42), big.NewInt(42), *big.NewInt(42)},
		{0, "-0", "+000"},
		{-42, "-042"},
		{uint64(math.MaxUint64), "018446744073709551615"},
		{id, &id, [16]byte(id), id[:], id.String(), id.URN(), strings.ToUpper(id.URN()), "{" + id.String() + "}", "F47AC10B58CC4372A5670E02B2C3D479"},
		{"00000000-0000-0000-0000-000000000077", "00000000000000000000000000000077", [16]byte{15: 0x77}},
		{"sixteen letters.", []byte("sixteen letters."), uuid.UUID([]byte("sixteen letters.")).String()},
		{noon, elsewhere, &elsewhere, namedTime(elsewhere), embeddedTime{elsewhere}},
		{true, "true"},
		{"10.0.0.1", net.ParseIP("10.0.0.1"), net.IP{10, 0, 0, 1}, netip.MustParseAddr("10.0.0.1")},
		{"abc", " abc\u00a0"}, {"ABC"}, {"a bc"}, {"4 2"}, {"42.0"}, {"0x2a"}, {"+-42"}, {"-"},
	}
	seen := map[distlock.Key]any{}
	for _, group := range groups {
		want := Stock.Key(group[0])
		wantErr(t, want.Err(), nil)
		if first, taken := seen[want]; taken {
			t.Errorf("%#v and %#v are one lock", first, group[0])
		}
		seen[want] = group[0]
		for _, value := range group {
			if got := Stock.Key(value); got != want {
				t.Errorf("%#v is not the lock of %#v (%v)", value, group[0], got.Err())
			}
		}
	}
}

func TestTuplesThatJoinAlikeAreDifferentLocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	seen := map[distlock.Key]string{}
	for range 20_000 {
		values := make([]any, 1+random.IntN(4))
		for i := range values {
			var text string
			for range 1 + random.IntN(3) {
				text += string("a:\x00,\x01"[random.IntN(5)])
			}
			values[i] = text
		}
		key, tuple := Stock.Key(values[0], values[1:]...), fmt.Sprintf("%q", values)
		if first, taken := seen[key]; taken && first != tuple {
			t.Fatalf("%s and %s are one lock", first, tuple)
		}
		seen[key] = tuple
	}
}

func TestBadKeysSayWhy(t *testing.T) {
	var loop any
	loop = &loop
	half := strings.Repeat("x", 4097)
	many := make([]int, 1025)
	for i := range many {
		many[i] = i
	}
	for _, bad := range []struct {
		key distlock.Key
		why string
	}{
		{Stock.Key(4.2), "select an integer or a string"},
		{Stock.Key(1, struct{ ID int }{}), "value 2 for scope \"stock\": a struct { ID int } cannot name a lock: select the field"},
		{Stock.Key(map[int]int{}), "select the entry"},
		{Stock.Key([]int{1}), "use Each"},
		{Stock.Key(nil), "nil"},
		{Stock.Key((*int)(nil)), "nil"},
		{Stock.Key((*big.Int)(nil)), "nil"},
		{Stock.Key(loop), "cannot name a lock"},
		{Stock.Key(" \t"), "empty"},
		{Stock.Key([]byte{}), "empty"},
		{Stock.Key(badText{}), "no text today"},
		{Stock.Key(half + half), "8 KiB"},
		{Stock.Key(half, half), "8 KiB"},
		{distlock.Scope("").Key(1), "1 to 64"},
		{distlock.Scope("a:b").Key(1), `"a:b"`},
		{distlock.Scope(strings.Repeat("s", 65)).Key(1), "1 to 64"},
		{distlock.Name(" "), "empty"},
		{distlock.Name("a\x00b"), "NUL"},
		{distlock.Name(half + half), "8 KiB"},
		{distlock.All(), "empty"},
		{distlock.Each[int](Stock), "empty"},
		{distlock.Each(Stock, many...), "at most 1024"},
		{distlock.All(distlock.Each(Stock, many[:1024]...), Stock.Key("one more")), "at most 1024"},
		{distlock.All(product, Stock.Key(4.2)), "float"},
		{distlock.InvalidKey(errors.New("no tenant")), "no tenant"},
		{distlock.InvalidKey(nil), "invalid key"},
		{distlock.Key{}, "zero Key"},
	} {
		wantErr(t, bad.key.Err(), distlock.ErrInvalidKey, bad.why)
	}
}

func TestSetsIgnoreOrderAndDuplicates(t *testing.T) {
	set := distlock.Each(Stock, 42, 43)
	if again := distlock.All(other, distlock.Each(Stock, "043", "42"), product); again != set {
		t.Errorf("%v is not %v", again, set)
	}
	if one := distlock.Each(Stock, 42, 42); one != product {
		t.Errorf("%v is not %v", one, product)
	}
}

func TestScopeIsNeverPartOfAName(t *testing.T) {
	for key, want := range map[distlock.Key]distlock.Scope{
		product:                         Stock,
		distlock.Name(product.String()): Stock,
		distlock.All(product, other):    Stock,
		distlock.All(product, distlock.Scope("user").Key(1)): "",
		distlock.Name("user-17:report"):                      "",
		{}:                                                   "",
	} {
		if got := key.Scope(); got != want {
			t.Errorf("%v has scope %q, want %q", key, got, want)
		}
	}
}

func FuzzSpellingsAgree(f *testing.F) {
	for _, seed := range []string{"42", " +042", "-0", "sixteen letters.", "urn:uuid:f47ac10b-58cc-4372-a567-0e02b2c3d479", "\xf4\x7a\xc1\x0b\x58\xcc\x43\x72\xa5\x67\x0e\x02\xb2\xc3\xd4\x20"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key := Stock.Key(text)
		if key.Err() != nil || len(text) > 1000 {
			return
		}
		same := []any{" " + text + "\n"}
		if n, ok := new(big.Int).SetString(text, 10); ok {
			same = append(same, n)
		} else if id, err := uuid.Parse(text); err == nil && len(text) != 38 { // Parse takes any two characters for braces
			same = append(same, id, id[:], [16]byte(id))
		}
		if len(text) != 16 {
			same = append(same, []byte(text))
		} else if id := uuid.UUID([]byte(text)); Stock.Key(id[:]) != Stock.Key(id.String()) && strings.TrimSpace(text) != "" {
			t.Errorf("the bytes and the text of %v are two locks", id)
		}
		for _, value := range same {
			if Stock.Key(value) != key {
				t.Errorf("%q and %#v are two locks", text, value)
			}
		}
	})
}
