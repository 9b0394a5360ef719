package redislock_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

const everything = "~* resetchannels &* +@all"

func setRules(t *testing.T, server *testserver.Redis, rules string) {
	t.Helper()
	command := []any{"acl", "setuser", "locks"}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	must(t, server.Do(command...).Err())
}

// scriptCommands returns what a layout's script cannot do without.
func scriptCommands(t *testing.T, files ...string) map[string]bool {
	t.Helper()
	var source []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		source = append(source, text...)
	}
	commands := map[string]bool{}
	for _, match := range regexp.MustCompile(`\bcall\('([A-Z]+)'`).FindAllStringSubmatch(string(source), -1) {
		commands[match[1]] = true
	}
	if len(commands) < 5 {
		t.Fatalf("only %v were found in %s", commands, files)
	}
	return commands
}

func TestOpenAndALentClientNameEachMissingRight(t *testing.T) {
	t.Parallel()
	servers := testserver.NewReplicated(t, 1, testserver.User("locks", secret, everything), testserver.Config("maxmemory-policy volatile-lru"))
	server := servers.Master
	wantRefusal := func(rules, missing string, opts ...redislock.Option) {
		setRules(t, server, everything+" "+rules)
		_, err := redislock.Open(t.Context(), servers.URL(), opts...)
		lent := lend(t, redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "locks", Password: secret}), opts...)
		for _, err := range []error{err, lent.enter(job)} {
			if !errors.Is(err, distlock.ErrRefused) || !strings.Contains(strings.ToUpper(err.Error()), missing) {
				t.Errorf("%s: got %v, want a refusal that names %s", rules, err, missing)
			}
		}
		must(t, lent.backend.Close())
	}
	for command := range scriptCommands(t, "lone.lua", "queue.lua") {
		wantRefusal("-"+command, command)
	}
	for command := range scriptCommands(t, "record.lua") {
		wantRefusal("-"+command, command)
	}
	for command := range scriptCommands(t, "redisson.lua") {
		wantRefusal("-"+command, command, redislock.RedissonCompat())
	}
	for _, command := range []string{"EVAL", "EVALSHA", "TIME", "GET", "INFO", "WAIT"} {
		wantRefusal("-"+command, command)
	}
	wantRefusal("-@sortedset", "ZADD, ZREM")
	wantRefusal("resetkeys ~other:*", "DISTLOCK:WITNESS")
	if !isEmpty(server)() {
		t.Error("a refused Backend left a lock")
	}

	setRules(t, server, everything+" -wait")
	must(t, open(t, servers.URL(), "replicas=0").enter(job))
}

func TestRightThatIsTakenAwayCostsNoHolderItsLock(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.User("locks", secret, everything))
	holder := lend(t, redis.NewClient(server.Options()), redislock.TTL(time.Hour))
	narrowed := open(t, server.URL())
	for command := range scriptCommands(t, "lone.lua", "queue.lua") {
		key := distlock.Name(command)
		lock := holder.hold(t, key)
		setRules(t, server, everything+" -"+command)
		if narrowed.enter(key, distlock.Wait(50*time.Millisecond)) == nil || holder.enter(key, distlock.Fair(), distlock.Wait(0)) == nil {
			t.Errorf("without %s, a second holder entered", command)
		}
		setRules(t, server, everything)
		if err := lock.Release(); err != nil {
			t.Errorf("without %s: %v", command, err)
		}
	}
}

func TestWaitersPollWithoutChannels(t *testing.T) {
	t.Parallel()
	for _, rules := range []string{"~* resetchannels +@all", everything + " -@pubsub"} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			url := testserver.NewRedis(t, testserver.User("locks", secret, rules)).URL()
			a, b := open(t, url), open(t, url)
			handOver(t, a, b)
			handOver(t, b, a)
			eventually.True(t, "one warning", func() bool { return a.log.count("waiters poll") == 1 })
		})
	}
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/redis.md")
	must(t, err)
	rules := strings.Join(strings.Fields(regexp.MustCompile("(?s)```text\n(.*?)```").FindStringSubmatch(string(page))[1]), " ")
	for _, policy := range []string{"noeviction", "volatile-lru"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			servers := testserver.NewReplicated(t, 1, testserver.User("locks", secret, rules), testserver.Config("maxmemory-policy "+policy))
			a, b := open(t, servers.URL()), open(t, servers.URL())
			handOver(t, a, b)
			succeedOnce(t, a, b, job)
			must(t, a.enter(job, distlock.HoldAtLeast(time.Hour)))
			if keys, err := b.List(t.Context(), ""); err != nil || len(keys) != 1 {
				t.Errorf("got %v, %v", keys, err)
			}
			must(t, b.Break(t.Context(), job))
			if denials, _ := servers.Master.Do("acl", "log").Slice(); a.log.count("WARN") > 0 || strings.Contains(fmt.Sprint(denials), "lua") {
				t.Errorf("something was denied: %v", denials)
			}
		})
	}
}
