package redislock_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// standIn returns the URL of a proxy that passes each command through dialect, to
// stand in for a hosted service. A nil command makes it hang up.
func standIn(t *testing.T, server *testserver.Redis, dialect func(command []string) []string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(client, server.Addr(), dialect) })
		}
	})
	return "redis://" + listener.Addr().String()
}

func relay(client net.Conn, addr string, dialect func([]string) []string) {
	var replies sync.WaitGroup
	defer replies.Wait()
	defer client.Close()
	upstream, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer upstream.Close()
	replies.Go(func() {
		defer client.Close()
		_, _ = io.Copy(client, upstream)
	})
	for requests := bufio.NewReader(client); ; {
		command, err := readCommand(requests)
		if err != nil {
			return
		}
		if command = dialect(command); command == nil {
			return
		}
		text := fmt.Appendf(nil, "*%d\r\n", len(command))
		for _, arg := range command {
			text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(arg), arg)
		}
		_, _ = upstream.Write(text)
	}
}

func readCommand(r *bufio.Reader) (command []string, err error) {
	var args, size int
	if _, err := fmt.Fscanf(r, "*%d\r\n", &args); err != nil {
		return nil, err
	}
	for range args {
		if _, err := fmt.Fscanf(r, "$%d\r\n", &size); err != nil {
			return nil, err
		}
		arg := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, arg); err != nil {
			return nil, err
		}
		command = append(command, string(arg[:size]))
	}
	return command, nil
}

func refuse(reply string) []string { return []string{"eval", "return {err = ARGV[1]}", "0", reply} }

// strictScripts refuses what any of the hosted services does in a script.
func strictScripts(command []string) []string {
	const onlyDeclaredKeys = `local real = redis
local redis = {pcall = real.pcall, call = function(name, key, ...)
  if not key then return real.call(name) end
  for _, declared in ipairs(KEYS) do
    if key == declared then return real.call(name, key, ...) end
  end
  error('script tried accessing undeclared key ' .. key)
end}
`
	switch {
	case command[0] != "eval" && command[0] != "evalsha":
	case command[2] == "0":
		return refuse("ERR Lua scripts without any input keys are not supported.")
	case command[2] != "1" && (command[2] != "2" || hashTag(command[3]) != hashTag(command[4])):
		return refuse("CROSSSLOT Keys in request don't hash to the same slot")
	case command[0] == "eval":
		command[1] = onlyDeclaredKeys + command[1]
	}
	return command
}

func hashTag(key string) string { return regexp.MustCompile(`\{.*?\}`).FindString(key) }

// editInfo has INFO's reply pass through Lua's gsub.
func editInfo(pattern, replacement string) func([]string) []string {
	return func(command []string) []string {
		if command[0] != "info" {
			return command
		}
		const script = "return (string.gsub(redis.call('INFO', unpack(ARGV, 3)), ARGV[1], ARGV[2]))"
		return slices.Concat([]string{"eval", script, "0", pattern, replacement}, command[1:])
	}
}

func TestOneAddressWithShardsBehindItWorks(t *testing.T) {
	t.Parallel()
	url := standIn(t, testserver.NewRedis(t), strictScripts)
	a, b := open(t, url), open(t, url)
	handOver(t, a, b)
	succeedOnce(t, a, b, job)
	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			if err := a.enter(distlock.Each("stock", i, i+1)); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); a.log.count("WARN") > 0 {
		t.Error("a release or a renewal failed")
	}
}

func TestServerWithoutInfoIsRefusedUnlessTheRiskIsAccepted(t *testing.T) {
	t.Parallel()
	for cause, dialect := range map[string]func([]string) []string{
		"no run_id":           editInfo("run_id:%w+", "other:1"),
		"no connected_slaves": editInfo("connected_slaves:%d+", "other:1"),
		"does not allow INFO": func(command []string) []string {
			if command[0] == "info" {
				return refuse("ERR unknown command 'info'")
			}
			return command
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			server := testserver.NewRedis(t)
			url := standIn(t, server, dialect)
			_, err := redislock.Open(t.Context(), url)
			wantFailure(t, err, distlock.ErrRefused, cause)
			wantFailure(t, err, distlock.ErrRefused, "info=optional")

			lock := open(t, url, "info=optional", "ttl=4s").hold(t, job)
			must(t, server.Restart())
			open(t, url, "info=optional", "ttl=4s").enterAfter(t, lock)
		})
	}
}

func TestOldServerIsRefusedByItsVersion(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.Config(`rename-command ZMSCORE ""`))
	_, err := redislock.Open(t.Context(), standIn(t, server, editInfo("_version:[%d.]+", "_version:5.0.14")))
	wantFailure(t, err, distlock.ErrRefused, "(version 5.0.14) lacks or forbids ZMSCORE; locks need Redis 6.2")
}

func TestFailedConnectionGivesItsLikelyCause(t *testing.T) {
	t.Parallel()
	plain, secure := testserver.NewRedis(t), testserver.NewRedis(t, testserver.TLS())
	full := testserver.NewRedis(t, testserver.Config("maxclients 1"))
	occupant := admin(t, full)
	eventually.True(t, "the only place is taken", func() bool { return occupant.Ping(t.Context()).Err() == nil })
	for url, cause := range map[string]*regexp.Regexp{
		standIn(t, plain, func([]string) []string { return nil }): regexp.MustCompile("twemproxy"),
		full.URL():                         regexp.MustCompile("maxclients|max number of clients"),
		"rediss://" + plain.Addr():         regexp.MustCompile("use redis://"),
		"rediss+cluster://" + plain.Addr(): regexp.MustCompile("use redis://"),
		"redis://" + secure.Addr():         regexp.MustCompile("with rediss://"),
	} {
		t.Run(cause.String(), func(t *testing.T) {
			t.Parallel()
			if _, err := redislock.Open(t.Context(), url); err == nil || !cause.MatchString(err.Error()) {
				t.Errorf("%s: got %v", url, err)
			}
		})
	}
}
