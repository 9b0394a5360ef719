package redislock_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, for leases and for new servers. The command line overrides this.
	_ = flag.Set("test.parallel", "8")
	redis.SetLogger(&logging.VoidLogger{})
	goleak.VerifyTestMain(m)
}

// patience bounds whatever must happen, on a machine that may be very busy.
const patience = 40 * time.Second

// process is one instance of an application.
type process struct {
	*distlock.Locker
	backend *redislock.Backend
	log     *logBuffer
}

func open(t *testing.T, url string, params ...string) process {
	t.Helper()
	log := new(logBuffer)
	backend, err := redislock.Open(t.Context(), testserver.WithParams(url, params...), redislock.Logger(log.logger()))
	if err != nil {
		t.Fatal(err)
	}
	return adopt(t, backend, log)
}

func lend(t *testing.T, client redis.UniversalClient, opts ...redislock.Option) process {
	t.Helper()
	t.Cleanup(func() { _ = client.Close() })
	log := new(logBuffer)
	return adopt(t, redislock.New(client, append(opts, redislock.Logger(log.logger()))...), log)
}

func adopt(t *testing.T, backend *redislock.Backend, log *logBuffer) process {
	t.Helper()
	t.Cleanup(func() { _ = backend.Close() })
	return process{distlock.New(backend, distlock.Logger(log.logger()), distlock.DefaultWait(patience)), backend, log}
}

func (p process) hold(t *testing.T, key distlock.Key, opts ...distlock.Option) *distlock.Lock {
	t.Helper()
	lock, err := p.Acquire(context.Background(), key, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

func (p process) enter(key distlock.Key, opts ...distlock.Option) error {
	return p.Do(context.Background(), key, func(context.Context) error { return nil }, opts...)
}

// queue starts a call, and returns once Redis counts n waiters.
func (p process) queue(t *testing.T, key distlock.Key, n int, opts ...distlock.Option) <-chan error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- p.enter(key, opts...) }()
	eventually.True(t, "the waiter is queued", func() bool {
		status, err := p.Status(t.Context(), key)
		return err == nil && status.Waiting == n
	})
	return done
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tokenOf(t *testing.T, lock *distlock.Lock, key distlock.Key) int64 {
	t.Helper()
	token, err := distlock.Token(lock.Context(), key)
	must(t, err)
	return token
}

// isWitness reports whether a key is one of the few that stay for a namespace.
func isWitness(key string) bool { return strings.Contains(key, ":witness") }

// keysOn returns the keys of a server's locks.
func keysOn(server *testserver.Redis, pattern string) ([]string, error) {
	keys, err := server.Do("keys", pattern).StringSlice()
	return slices.DeleteFunc(keys, isWitness), err
}

func isEmpty(server *testserver.Redis) func() bool {
	return func() bool {
		keys, err := keysOn(server, "*")
		return err == nil && len(keys) == 0
	}
}

// holderOf returns the index of the first node that has a lock.
func holderOf(cluster *testserver.Cluster) int {
	return slices.IndexFunc(cluster.Nodes, func(node *testserver.Redis) bool { return !isEmpty(node)() })
}

// awaitAcks waits until the Backends have counted n replicas of a master.
func awaitAcks(t *testing.T, master *testserver.Redis, n int) {
	t.Helper()
	eventually.True(t, "the replicas are counted", func() bool {
		keys, _ := master.Do("keys", "distlock:witness{*}").StringSlice()
		about, _ := master.Info("server")
		return slices.ContainsFunc(keys, func(key string) bool {
			var stored struct {
				RunID string `json:"run_id"`
				Acks  int
			}
			text, _ := master.Do("get", key).Text()
			return json.Unmarshal([]byte(text), &stored) == nil && stored.RunID == about["run_id"] && stored.Acks == n
		})
	})
}

// enterAfter has p take job, and fails if the earlier holder has not been told by then.
func (p process) enterAfter(t *testing.T, earlier *distlock.Lock) {
	t.Helper()
	must(t, p.Do(context.Background(), job, func(context.Context) error {
		if earlier.Context().Err() == nil {
			return errors.New("two holders")
		}
		return nil
	}))
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func wantFailure(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %v with %q", err, kind, text)
	}
}

// callsOf returns how often the server has run a command.
func callsOf(t *testing.T, server *testserver.Redis, command string) (calls int) {
	t.Helper()
	stats, err := server.Info("commandstats")
	must(t, err)
	_, _ = fmt.Sscanf(stats["cmdstat_"+command], "calls=%d", &calls) // absent until its first call
	return calls
}
