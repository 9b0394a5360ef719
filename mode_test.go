package distlock_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestKeysOwnModeComesFirstAndTheStricterOfTwoCounts(t *testing.T) {
	shared, two, none := distlock.Shared(), distlock.MaxHolders(2), distlock.Option{}
	both := distlock.All(product, product.MaxHolders(3))
	for i, c := range []struct {
		key  distlock.Key
		call distlock.Option
		want string
	}{
		{product.Shared(), none, "shared"},
		{product.Exclusive(), shared, "exclusive"},
		{product.MaxHolders(3), two, "max-holders=3"},
		{product.MaxHolders(3).Shared(), none, "max-holders=3"},
		{distlock.All(product, other.Shared()), none, "exclusive"},
		{distlock.All(product, other.Exclusive()), two, "max-holders=2"},
		{distlock.All(product, other.Exclusive()).Shared(), two, "shared"},
		{distlock.All(product.Exclusive(), other).Shared(), none, "exclusive"},
		{distlock.All(product.Shared(), product.MaxHolders(3)), none, "max-holders=3"},
		{distlock.All(product.Shared(), product), none, "exclusive"},
		{both, none, "exclusive"},
		{both, two, "max-holders=2"},
		{both, shared, "max-holders=3"},
		{both.Shared(), none, "max-holders=3"},
	} {
		locks := newLocker(memlock.New())
		hold(t.Context(), t, locks, c.key, c.call)
		status, err := locks.Status(t.Context(), product.Shared())
		if err != nil || len(status.Holders) != 1 || status.Holders[0].Mode.String() != c.want {
			t.Errorf("row %d: got %+v and %v, want one holder who is %s", i, status.Holders, err, c.want)
		}
	}
}

func TestModesCountInEqualityButOrderAndGroupingDoNot(t *testing.T) {
	if product.Shared() == product || product.Exclusive() == product || product.MaxHolders(1) != product.Exclusive() {
		t.Error("== does not follow the modes")
	}
	random := rand.New(rand.NewPCG(7, 8))
	for range 1000 {
		var plain, keys []distlock.Key
		for range 2 + random.IntN(6) {
			key := Stock.Key(random.IntN(4))
			plain = append(plain, key)
			keys = append(keys, []distlock.Key{key, key.Shared(), key.Exclusive(), key.MaxHolders(3)}[random.IntN(4)])
		}
		set, split := distlock.All(keys...), 1+random.IntN(len(keys)-1)
		random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		if set != distlock.All(distlock.All(keys[:split]...), distlock.All(keys[split:]...)) {
			t.Fatalf("%#v depends on the order of its keys", set)
		}
		if set.String() != distlock.All(plain...).String() || set.Scope() != Stock {
			t.Fatalf("the modes of %#v show in its name", set)
		}
	}
}

func TestBadModeOrKeyStaysInvalid(t *testing.T) {
	wantErr(t, product.MaxHolders(0).Err(), distlock.ErrInvalidOption, "MaxHolders(0)")
	wantErr(t, distlock.All(other, product.MaxHolders(-1).Shared()).Err(), distlock.ErrInvalidKey, "MaxHolders(-1)")
	wantErr(t, Stock.Key(4.2).Exclusive().Err(), distlock.ErrInvalidKey, "float")
	wantErr(t, distlock.Key{}.Shared().Err(), distlock.ErrInvalidKey, "zero Key")
}

func TestReentryGoesByEachKeysMode(t *testing.T) {
	inBubble(t, func(t *testing.T, a, _ *distlock.Locker, _ *memlock.Backend) {
		ctx := hold(t.Context(), t, a, distlock.All(product, other.Shared())).Context()
		wantErr(t, a.Do(ctx, product, nothing), nil)
		wantErr(t, a.Do(ctx, distlock.All(product, other.Shared()), nothing), nil)
		wantErr(t, a.Do(ctx, distlock.All(product, other), nothing), distlock.ErrUpgrade, other.String())
		wantErr(t, a.Do(ctx, other.MaxHolders(3), nothing, distlock.Shared()), distlock.ErrUpgrade)
		wantErr(t, a.Do(ctx, product.Shared(), func(ctx context.Context) error {
			_, err := distlock.Token(ctx, product.MaxHolders(9))
			wantErr(t, err, nil)
			return a.Do(ctx, product, nothing)
		}), distlock.ErrUpgrade)

		hold(ctx, t, a, distlock.All(product, other.Shared()))
		wantErr(t, a.Do(ctx, other.Shared(), nothing), nil)
		wantErr(t, a.Do(ctx, product.Shared(), nothing), distlock.ErrBusy)
	})
}
