package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// These tests play Java's part with plain commands. Package interop has the real one.

const asRedisson = "compat=redisson"

// redissonSite is a server, or a Cluster, with a client that stands in for Java.
type redissonSite struct {
	url     string
	java    redis.UniversalClient
	masters []*testserver.Redis
}

func newRedissonServer(t *testing.T, opts ...testserver.Option) redissonSite {
	server := testserver.NewRedis(t, opts...)
	java := redis.NewClient(server.Options())
	t.Cleanup(func() { _ = java.Close() })
	return redissonSite{server.URL(), java, []*testserver.Redis{server}}
}

func newRedissonCluster(t *testing.T) redissonSite {
	cluster := testserver.NewCluster(t, 0, testserver.FailureTimeout(patience))
	java := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr()}})
	t.Cleanup(func() { _ = java.Close() })
	return redissonSite{cluster.URL(), java, cluster.Nodes}
}

func (s redissonSite) javaLocks(t *testing.T, name string) {
	t.Helper()
	must(t, s.java.HSet(t.Context(), name, "8743c9c0-0795-4907-87fd-6c719a6b4586:1", 1).Err())
}

func (s redissonSite) isHeld(t *testing.T, name string) bool {
	t.Helper()
	n, err := s.java.Exists(t.Context(), name).Result()
	must(t, err)
	return n == 1
}

// subscriptions counts the plain and sharded channels that have a listener.
func (s redissonSite) subscriptions() (total int) {
	for _, master := range s.masters {
		for _, command := range []string{"channels", "shardchannels"} {
			channels, _ := master.Do("pubsub", command).StringSlice() // Redis 6 lacks the second
			total += len(slices.DeleteFunc(channels, isWitness))
		}
	}
	return total
}

// operations counts what the script has been asked to do: each begins with HEXISTS.
func (s redissonSite) operations(t *testing.T) (total int) {
	for _, master := range s.masters {
		stats, err := master.Info("commandstats")
		must(t, err)
		var calls int
		_, _ = fmt.Sscanf(stats["cmdstat_hexists"], "calls=%d", &calls) // absent until the first
		total += calls
	}
	return total
}

func (s redissonSite) awaitNothingLeft(t *testing.T) {
	t.Helper()
	for _, master := range s.masters {
		eventually.True(t, "no key is left", isEmpty(master))
	}
	eventually.True(t, "no subscription is left", func() bool { return s.subscriptions() == 0 })
}

func wantRedissonError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

func TestRedissonLayoutIsPinned(t *testing.T) {
	t.Parallel()
	s, ctx := newRedissonServer(t), t.Context()
	p := open(t, s.url, asRedisson, "ttl=1h")
	field := regexp.MustCompile(fmt.Sprintf(`^[A-Z2-7]{16}:\d+ 1 3600000 %d \S*$`, os.Getpid()))
	for name, tag := range map[string]string{"stock:001": "{stock:001}", "cart:{7}": "cart:{7}"} {
		lock := p.hold(t, distlock.Name(name))
		hash := s.java.HGetAll(ctx, name).Val()
		for key, value := range hash {
			if len(hash) != 2 || hash["mode"] != "write" || key != "mode" && (!field.MatchString(key) || value != "1") {
				t.Errorf("%s is %q", name, hash)
			}
		}
		if keys, ttl := slices.DeleteFunc(s.java.Keys(ctx, "*").Val(), isWitness), s.java.PTTL(ctx, name).Val(); len(keys) != 1 || ttl < 50*time.Minute || ttl > time.Hour {
			t.Errorf("the keys are %q, and %s lives for %v", keys, name, ttl)
		}
		if status, err := p.Status(ctx, distlock.Name(name)); err != nil || len(status.Holders) != 1 || status.Holders[0].PID != os.Getpid() {
			t.Errorf("Status gives %+v, %v", status, err)
		}

		must(t, s.java.RPush(ctx, "redisson_lock_queue:"+tag, "client:1", "client:2").Err())
		pubsub := s.java.PSubscribe(ctx, "*")
		_, err := pubsub.ReceiveTimeout(ctx, patience)
		must(t, err)
		must(t, lock.Release())
		for _, want := range []string{
			"redisson_lock__channel:" + tag + " 0",
			"redisson_rwlock:" + tag + " 1",
			"redisson_lock__channel:" + tag + ":client:1 0",
		} {
			received, err := pubsub.ReceiveTimeout(ctx, patience)
			if m, ok := received.(*redis.Message); !ok || m.Channel+" "+m.Payload != want {
				t.Fatalf("the release published %v (%v), want %q", received, err, want)
			}
		}
		must(t, errors.Join(pubsub.Close(), s.java.Del(ctx, "redisson_lock_queue:"+tag).Err()))
	}
	s.awaitNothingLeft(t)
}

func TestRedissonLayoutTriesAtEachMessage(t *testing.T) {
	t.Parallel()
	const poll = 400 * time.Millisecond
	single, cluster := newRedissonServer(t), newRedissonCluster(t)
	publishers := map[*redissonSite]func(context.Context, string, any) *redis.IntCmd{&single: single.java.Publish, &cluster: cluster.java.Publish}
	if cluster.masters[0].Do("pubsub", "shardchannels").Err() == nil {
		publishers[&cluster] = cluster.java.SPublish
	}
	for s, publish := range publishers {
		p := open(t, s.url, asRedisson)
		for name, tag := range map[string]string{"a": "{a}", "{b}": "{b}", "c:{7}": "c:{7}", "d{": "d{", "e}f": "{e}f}", "g{}": "g{}"} {
			s.javaLocks(t, name)
			entered := make(chan error, 1)
			go func() { entered <- p.enter(distlock.Name(name), distlock.Wait(2*patience)) }()
			channel := "redisson_lock__channel:" + tag
			eventually.True(t, "the waiter for "+name+" listens", func() bool { return s.subscriptions() > 0 })
			before, began := s.operations(t), time.Now()
			eventually.True(t, "the waiter for "+name+" tries more often than it polls", func() bool {
				must(t, publish(t.Context(), channel, 0).Err())
				return s.operations(t)-before > 10+2*int(time.Since(began)/poll)
			})
			must(t, s.java.Del(t.Context(), name).Err())
			must(t, <-entered)
			s.awaitNothingLeft(t)
		}
	}
}

func TestRedissonLayoutLetsProcessesTakeTurns(t *testing.T) {
	t.Parallel()
	s := newRedissonServer(t)
	const processes, callers, quota = 3, 4, 20
	var inside, satisfied atomic.Int32
	var group errgroup.Group
	for range processes {
		p, entries := open(t, s.url, asRedisson), new(atomic.Int32)
		for range callers {
			// Every process stays greedy until all have had their quota.
			group.Go(func() (err error) {
				for deadline := time.Now().Add(patience); err == nil && satisfied.Load() < processes; {
					err = p.Do(t.Context(), distlock.Name("hot"), func(context.Context) error {
						defer inside.Add(-1)
						if inside.Add(1) > 1 {
							return errors.New("two holders")
						}
						if time.Now().After(deadline) {
							return errors.New("a process starved")
						}
						if entries.Add(1) == quota {
							satisfied.Add(1)
						}
						time.Sleep(time.Millisecond)
						return nil
					})
				}
				return err
			})
		}
	}
	must(t, group.Wait())
	s.awaitNothingLeft(t)
}

func TestRedissonLayoutKeepsTheLockersPromises(t *testing.T) {
	t.Parallel()
	s, ctx := newRedissonServer(t), t.Context()
	p, other := open(t, s.url, asRedisson, "ttl=1h"), open(t, s.url, asRedisson)

	t.Run("a hold outlasts its lease", func(t *testing.T) {
		const ttl = 4 * time.Second
		lock := open(t, s.url, asRedisson, "ttl="+ttl.String()).hold(t, distlock.Name("long"))
		wantRedissonError(t, other.enter(distlock.Name("long"), distlock.Wait(ttl+time.Second)), distlock.ErrBusy, "")
		must(t, lock.Release())
	})

	t.Run("a lock that Java took over is lost, and left to Java", func(t *testing.T) {
		lock := open(t, s.url, asRedisson, "ttl=4s").hold(t, distlock.Name("forced"))
		must(t, s.java.Del(ctx, "forced").Err()) // forceUnlock
		s.javaLocks(t, "forced")
		eventually.True(t, "the holder is told", func() bool { return lock.Context().Err() != nil })
		wantRedissonError(t, lock.Release(), distlock.ErrLost, "")
		if fields, ttl := s.java.HLen(ctx, "forced").Val(), s.java.PTTL(ctx, "forced").Val(); fields != 1 || ttl != -1 {
			t.Errorf("Java's lock has %d fields and lives for %v", fields, ttl)
		}
		must(t, s.java.Del(ctx, "forced").Err())
	})

	t.Run("HoldAtLeast outlives the call and the process", func(t *testing.T) {
		brief := open(t, s.url, asRedisson, "ttl=1h")
		must(t, brief.enter(distlock.Name("job"), distlock.HoldAtLeast(10*time.Minute)))
		must(t, brief.backend.Close())
		if ttl := s.java.PTTL(ctx, "job").Val(); ttl < 8*time.Minute || ttl > 10*time.Minute {
			t.Errorf("the lock lives for %v", ttl)
		}
		must(t, s.java.Del(ctx, "job").Err())
	})

	t.Run("Lease ends the context before the next holder enters", func(t *testing.T) {
		lock := p.hold(t, distlock.Name("leased"), distlock.Lease(2*time.Second))
		if ttl := s.java.PTTL(ctx, "leased").Val(); ttl == -1 || ttl > 2*time.Second {
			t.Errorf("the lock lives for %v", ttl)
		}
		must(t, other.enter(distlock.Name("leased")))
		wantRedissonError(t, context.Cause(lock.Context()), distlock.ErrLost, "")
		wantRedissonError(t, lock.Release(), distlock.ErrLost, "")
	})

	t.Run("a set is taken whole or not at all", func(t *testing.T) {
		set := distlock.All(distlock.Name("a"), distlock.Name("b"))
		s.javaLocks(t, "b")
		wantRedissonError(t, p.enter(set, distlock.Wait(time.Second)), distlock.ErrBusy, "")
		eventually.True(t, "the free half is given back", func() bool { return !s.isHeld(t, "a") })
		must(t, s.java.Del(ctx, "b").Err())
		if p.hold(t, set); !s.isHeld(t, "a") || !s.isHeld(t, "b") {
			t.Error("part of the set is free")
		}
	})

	t.Run("re-entry asks nothing of Redis and frees nothing", func(t *testing.T) {
		lock := p.hold(t, distlock.Name("nested"))
		before := s.operations(t)
		must(t, p.Do(lock.Context(), distlock.Name("nested"), distlock.Check, distlock.Wait(0)))
		if asked := s.operations(t) - before; asked != 0 || !s.isHeld(t, "nested") {
			t.Errorf("it made %d operations, or freed the lock", asked)
		}
	})

	s.awaitNothingLeft(t)
}

func TestRedissonLayoutRefusesWhatItCannotHonour(t *testing.T) {
	t.Parallel()
	s, ctx := newRedissonServer(t), t.Context()
	p, key := open(t, s.url, asRedisson), distlock.Name("x")
	before := s.operations(t) // Open tries each command
	for name, mode := range map[string]distlock.Option{"Fair": distlock.Fair(), "Shared": distlock.Shared(), "MaxHolders": distlock.MaxHolders(2)} {
		err := p.enter(key, mode)
		wantRedissonError(t, err, distlock.ErrInvalidOption, name)
		wantRedissonError(t, err, errors.ErrUnsupported, "Redisson")
	}
	if n := s.operations(t) - before; n != 0 {
		t.Errorf("refused modes made %d operations", n)
	}

	lock := p.hold(t, key)
	_, err := distlock.Token(lock.Context(), key)
	wantRedissonError(t, err, errors.ErrUnsupported, "no fencing tokens")
	_, err = p.List(ctx, "")
	wantRedissonError(t, err, errors.ErrUnsupported, "cannot be listed")
	wantRedissonError(t, p.Break(ctx, key), errors.ErrUnsupported, "cannot be broken")
	must(t, lock.Release())
}

// With no prefix, a lock's name can be that of the application's data.
func TestRedissonLayoutLeavesOtherKeysAlone(t *testing.T) {
	t.Parallel()
	s, ctx := newRedissonServer(t), t.Context()
	p := open(t, s.url, asRedisson)
	must(t, errors.Join(s.java.Set(ctx, "text", "100", 0).Err(), s.java.HSet(ctx, "hash", "left", "100").Err()))
	wantRedissonError(t, p.enter(distlock.Name("text")), distlock.ErrUnavailable, "WRONGTYPE")
	wantRedissonError(t, p.enter(distlock.Name("hash"), distlock.Wait(time.Second)), distlock.ErrBusy, "")
	if text, hash := s.java.Get(ctx, "text").Val(), s.java.HGetAll(ctx, "hash").Val(); text != "100" || len(hash) != 1 || hash["left"] != "100" {
		t.Errorf("the data is now %q and %q", text, hash)
	}
}

func TestRedissonLayoutPollsWhereChannelsAreDenied(t *testing.T) {
	t.Parallel()
	s := newRedissonServer(t, testserver.User("app", "secret", "~stock ~distlock:witness* resetchannels +@all -pubsub"))
	p, key := open(t, s.url, asRedisson), distlock.Name("stock")
	held, entered := open(t, s.url, asRedisson).hold(t, key), make(chan error, 1)
	go func() { entered <- p.enter(key) }()
	eventually.True(t, "the waiter warns", func() bool { return p.log.count("so waiters poll") == 1 })
	must(t, held.Release())
	must(t, <-entered)
}

func TestRedissonLayoutGrantsOnlyWhatAReplicaHas(t *testing.T) {
	t.Parallel()
	group := testserver.NewReplicated(t, 1)
	p, key, replica := open(t, group.URL(), asRedisson, "replicas=1"), distlock.Name("stock"), group.Replicas[0]
	lock := p.hold(t, key)
	if replica.Do("exists", "stock").Val() != int64(1) {
		t.Error("the replica lacks a granted lock")
	}
	must(t, lock.Release())

	replica.Pause()
	wantRedissonError(t, p.enter(key, distlock.Wait(time.Second)), distlock.ErrUnavailable, "")
	eventually.True(t, "the short grant is undone", isEmpty(group.Master))
	replica.Resume()
	must(t, p.enter(key))
}
