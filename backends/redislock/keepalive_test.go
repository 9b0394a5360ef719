package redislock

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestLockIsQuietOnlyIfAHeartbeatWouldDoNothing(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(testserver.NewRedis(t).Options())
	defer client.Close()
	b := New(client)
	defer b.Close()
	l, owner, began := b.layout.(*queueLayout), markOwner+b.owner.name, time.Now()

	in := func(d time.Duration) float64 { return float64(began.Add(d).UnixMilli()) }
	waiter := []any{"v1", 0.0, "waiter", 2e15, owner, -in(0)}
	holder := func(name string, limit int32, expiresIn time.Duration) []any {
		return []any{name, in(expiresIn), markLimit + name, float64(limit)}
	}
	const reader, hour = driver.Unlimited, time.Hour
	for name, c := range map[string]struct {
		stored   [][]any // members and their scores
		limit    int32
		once     bool
		recorded bool
		want     bool
	}{
		"BehindAHolder":            {stored: [][]any{waiter, holder("a", 1, hour)}, limit: 1, want: true},
		"WriterBehindReaders":      {stored: [][]any{waiter, holder("a", reader, hour)}, limit: 1, want: true},
		"ReaderBehindAHolder":      {stored: [][]any{waiter, holder("a", 1, hour)}, limit: reader, want: true},
		"BehindAFullSemaphore":     {stored: [][]any{waiter, holder("a", 2, hour), holder("b", 2, hour)}, limit: 2, want: true},
		"OnceWithNoRecord":         {stored: [][]any{waiter, holder("a", 1, hour)}, limit: 1, once: true, want: true},
		"RecordWithNoOnce":         {stored: [][]any{waiter, holder("a", 1, hour)}, limit: 1, recorded: true, want: true},
		"OnceWithARecord":          {stored: [][]any{waiter, holder("a", 1, hour)}, limit: 1, once: true, recorded: true},
		"HolderHasExpired":         {stored: [][]any{waiter, holder("a", 1, -time.Second)}, limit: 1},
		"OfferOrHolderEndsSoon":    {stored: [][]any{waiter, holder("a", 2, hour), holder("b", 2, engine.Liveness)}, limit: 2},
		"ReaderBehindAWaiter":      {stored: [][]any{waiter, holder("a", reader, hour)}, limit: reader},
		"SemaphoreBehindAWaiter":   {stored: [][]any{waiter, holder("a", 2, hour)}, limit: 2},
		"OwnerHasBeenForgotten":    {stored: [][]any{holder("a", 1, hour)}, limit: 1},
		"OwnerLastsLongerThanThat": {stored: [][]any{{owner, -in(hour)}, holder("a", 1, hour)}, limit: 1},
		"KeyHasGone":               {limit: 1},
	} {
		key := l.key(name)
		for _, pairs := range c.stored {
			for i := 0; i < len(pairs); i += 2 {
				client.Do(t.Context(), "zadd", key, pairs[i+1], pairs[i])
			}
		}
		if c.recorded {
			client.Set(t.Context(), key+recordSuffix, "", 0)
		}
		before, quiet := client.ZScore(t.Context(), key, owner).Val(), []bool{false}
		l.keepAlive(t.Context(), []engine.Ticket{{Lock: name, Limit: c.limit, Once: c.once}}, quiet)
		if quiet[0] != c.want {
			t.Errorf("%s: quiet is %v", name, quiet[0])
		}
		// An owner that was there lasts for Liveness, or for as long as it did. No other is added.
		after := client.ZScore(t.Context(), key, owner).Val()
		least, most := max(-before, in(engine.Liveness)), max(-before, in(time.Since(began)+engine.Liveness))
		if before == 0 && after != 0 || before != 0 && (-after < least || -after > most) {
			t.Errorf("%s: the owner's score went from %.0f to %.0f", name, before, after)
		}
	}
}

func TestKeepAlivePassesOverAMasterUntilItAnswersALook(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	client := redis.NewClient(server.Options())
	defer client.Close()
	b := New(client)
	defer b.Close()
	l, watcher := b.layout.(*queueLayout), b.topology.(*master).watcher
	isAsked := func() bool {
		client.ZAdd(t.Context(), l.key("job"), redis.Z{Member: markOwner + b.owner.name, Score: -1})
		quiet := []bool{false}
		l.keepAlive(t.Context(), []engine.Ticket{{Lock: "job", Limit: 1}}, quiet)
		return quiet[0]
	}
	eventually.True(t, "a first pulse", isAsked)

	server.Pause()
	eventually.True(t, "a look times out", watcher.hearsNothing)
	watcher.mu.Lock() // so that no look sees the server return
	server.Resume()
	if isAsked() {
		t.Error("the silent master was asked")
	}
	watcher.mu.Unlock()
	eventually.True(t, "a pulse after the silence", isAsked)
}
