package redislock_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// What these tests spell out is format v1, which instances of every release share.

const storedTicket = `[A-Z2-7]{16}:\d+ 1 30000 \d+ \S*`

func admin(t *testing.T, server *testserver.Redis) *redis.Client {
	t.Helper()
	client := redis.NewClient(server.Options())
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestWhatIsStoredNeverChanges(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	rdb, key, stored := admin(t, server), distlock.Name("a {b} 100%"), "distlock:{a %7Bb%7D 100%25}"
	lock := open(t, server.URL()).hold(t, key)
	token := tokenOf(t, lock, key)
	if value := rdb.Get(t.Context(), stored).Val(); !regexp.MustCompile("^" + strconv.FormatInt(token, 10) + storedTicket + "$").MatchString(value) {
		t.Errorf("a lone holder is stored as %q", value)
	}
	if now := rdb.Time(t.Context()).Val(); now.Sub(time.UnixMicro(token)).Abs() > patience {
		t.Errorf("the token %d is not the server's time in microseconds", token)
	}

	waiter := open(t, server.URL()).queue(t, key, 1)
	members := rdb.ZRangeWithScores(t.Context(), stored, 0, -1).Val()
	want := []struct {
		member   string
		from, to float64
	}{
		{"#" + storedTicket, -float64(token), -float64(token)},
		{"@[A-Z2-7]{16}", -1e13, -1e12},
		{"v1", 0, 0},
		{"<" + storedTicket, 1, 1},
		{storedTicket, 1e12, 1e13},
		{storedTicket, float64(token), 1e16},
	}
	if len(members) != len(want) {
		t.Fatalf("a holder and a waiter are stored as %v", members)
	}
	for i, w := range want {
		if m := members[i]; !regexp.MustCompile("^"+w.member+"$").MatchString(fmt.Sprint(m.Member)) || m.Score < w.from || m.Score > w.to {
			t.Errorf("member %d is %v, want %v", i, m, w)
		}
	}
	must(t, lock.Release())
	must(t, <-waiter)
	if !isEmpty(server)() {
		t.Error("a key is left")
	}
}

func TestQueueWrittenByAnotherInstanceIsHonoured(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	rdb, p := admin(t, server), open(t, server.URL())
	const reader, writer = "OLD:1 2147483647 30000 7 old-host", "OLD:2 1 30000 7 old-host"
	later := float64(time.Now().Add(time.Hour).UnixMilli())
	must(t, rdb.ZAdd(t.Context(), "distlock:{job}",
		redis.Z{Member: "v1"}, redis.Z{Member: reader, Score: later}, redis.Z{Member: "<" + reader, Score: 2147483647},
		redis.Z{Member: "#" + reader, Score: -1.7e15}, redis.Z{Member: "=" + reader},
		redis.Z{Member: writer, Score: 1e15 + 1}, redis.Z{Member: "+" + writer, Score: 1e10 + 4}, redis.Z{Member: "@OLD", Score: -later}).Err())

	status, err := p.Status(t.Context(), distlock.Name("job"))
	must(t, err)
	if h := status.Holders[0]; fmt.Sprintln(h.Host, h.PID, h.Mode, h.Token, h.Kept, status.Waiting) != "old-host 7 shared 1700000000000000 true 5\n" {
		t.Errorf("got %+v", status)
	}
	if err := p.enter(distlock.Name("job"), distlock.Shared(), distlock.Wait(0)); !errors.Is(err, distlock.ErrBusy) {
		t.Errorf("a reader passed the waiting writer: %v", err)
	}
	wakeUps := rdb.Subscribe(t.Context(), "distlock:wake:OLD")
	defer wakeUps.Close()
	_, err = wakeUps.Receive(t.Context())
	must(t, err)
	must(t, p.Break(t.Context(), distlock.Name("job")))
	if message, err := wakeUps.ReceiveMessage(t.Context()); err != nil || message.Payload != "!"+writer+"\ndistlock:{job}" {
		t.Errorf("the writer was woken with %v, %v", message, err)
	}
}

func TestForeignDataIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	p := open(t, server.URL())
	for name, write := range map[string][]any{"s": {"set", "distlock:{s}", "data"}, "z": {"zadd", "distlock:{z}", 1, "data"}, "h": {"hset", "distlock:{h}", "f", "data"}} {
		must(t, server.Do(write...).Err())
		before := server.Do("dump", write[1]).Val()
		wantFailure(t, p.enter(distlock.Name(name)), distlock.ErrUnavailable, "WRONGTYPE")
		if server.Do("dump", write[1]).Val() != before || server.Do("ttl", write[1]).Val() != int64(-1) {
			t.Errorf("%v was changed", write)
		}
	}
}

func TestDeadProcessesLeaveNothingInAKey(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	rdb, p := admin(t, server), open(t, server.URL(), "ttl=1h")
	reader := p.hold(t, job, distlock.Shared())
	must(t, open(t, server.URL()).enter(job, distlock.Shared()))
	must(t, rdb.ZAdd(t.Context(), "distlock:{job}", redis.Z{Member: "@GONE", Score: -1.1e12}).Err())
	must(t, open(t, server.URL()).enter(job, distlock.Shared()))
	if !errors.Is(rdb.ZScore(t.Context(), "distlock:{job}", "@GONE").Err(), redis.Nil) {
		t.Error("a key that is never idle keeps the owners that have gone")
	}
	must(t, reader.Release())

	for _, mode := range []distlock.Option{distlock.Shared(), distlock.MaxHolders(1)} {
		lock := p.hold(t, job, mode)
		wantFailure(t, open(t, server.URL()).enter(job, brief), distlock.ErrBusy, "")
		justAlive := -float64(time.Now().Add(time.Second).UnixMilli())
		must(t, rdb.ZAdd(t.Context(), "distlock:{job}", redis.Z{Member: "@DEAD", Score: justAlive}, redis.Z{Member: "DEAD:1 1 30000 7 host", Score: 2e15}).Err())
		must(t, lock.Release())
		eventually.True(t, "the key goes with the waiter that was offered it", isEmpty(server))
	}
}
