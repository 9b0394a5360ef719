package fxmodule_test

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/goleak"
	"go.yaml.in/yaml/v3"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fxmodule"
	"github.com/distlock/distlock/internal/testserver"
)

const secret = "hunter2 @/:?#%"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func job() distlock.Key { return distlock.Name("job") }

func configured(c fxmodule.Config) fx.Option { return fx.Options(fxmodule.Module, fx.Supply(c)) }

func inMemory() fx.Option { return configured(fxmodule.Config{URL: "mem://"}) }

func lent(backend distlock.Backend) fx.Option {
	return fx.Options(fxmodule.WithBackend, fx.Provide(func() distlock.Backend { return backend }))
}

func start(t *testing.T, opts ...fx.Option) (app *fx.App, locks *distlock.Locker) {
	t.Helper()
	app = fx.New(fx.Options(opts...), fx.Populate(&locks), fx.NopLogger)
	check(t, app.Start(t.Context()))
	t.Cleanup(func() { check(t, app.Stop(context.Background())) })
	return app, locks
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTwoApplicationsExcludeEachOtherOnRedis(t *testing.T) {
	server := testserver.NewRedis(t, testserver.User("shop", "p@ss/w:rd?#%", "~* &* +@all"))
	t.Setenv("DISTLOCK_URL", " Redis://shop@"+server.Addr())
	t.Setenv("DISTLOCK_PASSWORD", "p@ss/w:rd?#%")
	t.Setenv("DISTLOCK_WAIT", "0")
	_, one := start(t, configured(fxmodule.Config{URL: server.URL()}))
	_, other := start(t, fxmodule.Module, fxmodule.FromEnv)
	check(t, one.Do(t.Context(), job(), func(context.Context) error {
		if err := other.Do(t.Context(), job(), distlock.Check); !errors.Is(err, distlock.ErrBusy) {
			t.Errorf("got %v", err)
		}
		keys, listErr := other.List(t.Context(), "")
		status, statusErr := other.Status(t.Context(), job())
		if len(keys) != 1 || len(status.Holders) != 1 {
			t.Errorf("the store has %v and %v", keys, status)
		}
		return errors.Join(listErr, statusErr)
	}))
}

func TestABadConfigOrStoreStopsTheStart(t *testing.T) {
	server := testserver.NewRedis(t, testserver.Password("right"))
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	for want, config := range map[string]fxmodule.Config{
		"has no URL":          {},
		"start with a scheme": {URL: "localhost", Password: secret},
		"unknown scheme":      {URL: "consul://localhost", Password: secret},
		"another in Password": {URL: "redis://:other@" + server.Addr(), Password: secret},
		"password":            {URL: "redis://" + server.Addr(), Password: secret},
		"deadline exceeded":   {URL: "redis://" + silent.Addr().String()},
		"number and its unit": {URL: "mem://", Wait: "3000"},
		"Wait(-1s)":           {URL: "mem://", Wait: "-1s"},
		"bad max_waiters":     {URL: "mem://", MaxWaiters: -1},
		"bad show_values":     {URL: "mem://", ShowValues: "stock;seat"},
		"must be at least 1s": {URL: "mem://", LongHold: "0"},
		"bad long_hold":       {URL: "mem://", LongHold: "soon"},
	} {
		timeout := time.Minute
		if want == "deadline exceeded" {
			timeout = 100 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		err := fx.New(configured(config), fx.NopLogger).Start(ctx)
		if cancel(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAConfigIsReadFromYAMLJSONAndTheEnvironment(t *testing.T) {
	var fromYAML, fromJSON fxmodule.Config
	check(t, yaml.Unmarshal([]byte("url: mem://\npassword: 1234\nwait: 0\nmax_waiters: 7"), &fromYAML))
	check(t, json.Unmarshal([]byte(`{"url":"mem://","password":"1234","wait":"0","max_waiters":7}`), &fromJSON))
	for name, value := range map[string]string{"URL": "mem://", "PASSWORD": "1234", "WAIT": "0", "MAX_WAITERS": "7"} {
		t.Setenv("DISTLOCK_"+name, value)
	}
	fromEnv, err := fxmodule.ConfigFromEnv()
	check(t, err)
	if want := (fxmodule.Config{URL: "mem://", Password: "1234", Wait: "0", MaxWaiters: 7}); fromYAML != want || fromJSON != want || fromEnv != want {
		t.Errorf("got %v, %v and %v", fromYAML, fromJSON, fromEnv)
	}
	t.Setenv("DISTLOCK_MAX_WAITERS", "many")
	if _, err := fxmodule.ConfigFromEnv(); err == nil || !strings.Contains(err.Error(), "MaxWaiters") {
		t.Errorf("got %v", err)
	}
}

func TestNoWayOfShowingAConfigShowsAPassword(t *testing.T) {
	type section struct{ Locks fxmodule.Config }
	type embedding struct{ fxmodule.Config }
	logged := func(handler func(io.Writer) slog.Handler) func(any) ([]byte, error) {
		return func(value any) ([]byte, error) {
			var out bytes.Buffer
			slog.New(handler(&out)).Info("starting", "config", value)
			return out.Bytes(), nil
		}
	}
	ways := map[string]func(any) ([]byte, error){
		"JSON":      json.Marshal,
		"YAML":      yaml.Marshal,
		"XML":       xml.Marshal,
		"slog JSON": logged(func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, nil) }),
		"slog text": logged(func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, nil) }),
	}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		ways[verb] = func(value any) ([]byte, error) { return fmt.Appendf(nil, verb, value), nil }
	}
	for url, shown := range map[string]string{
		"redis://u:hunter2@a:1,b/0?sentinel_password=hunter2": "a:1,b/0",
		"redis://hunter2@a:1?password=hunter2":                "a:1",
		"u:hunter2@a":                                         "no valid URL",
	} {
		c := fxmodule.Config{URL: url, Password: secret}
		for way, show := range ways {
			for _, value := range []any{c, &c, section{c}, &section{c}, embedding{c}, []section{{c}}, []any{&c}} {
				if out, err := show(value); bytes.Contains(out, []byte("hunter2")) || !bytes.Contains(out, []byte(shown)) {
					t.Errorf("%s of a %T gave %s, %v", way, value, out, err)
				}
			}
		}
	}
}

func TestAConfigWithNoSecretIsReadBackAsItWasWritten(t *testing.T) {
	want := fxmodule.Config{URL: "redis://a:1/2?namespace=shop&ttl=5s", Wait: "1s", MaxWaiters: 7}
	asJSON, jsonErr := json.Marshal(want)
	asYAML, yamlErr := yaml.Marshal(want)
	var fromJSON, fromYAML fxmodule.Config
	check(t, errors.Join(jsonErr, yamlErr, json.Unmarshal(asJSON, &fromJSON), yaml.Unmarshal(asYAML, &fromYAML)))
	if fromJSON != want || fromYAML != want {
		t.Errorf("got %v and %v", fromJSON, fromYAML)
	}
}

func TestWaitAndMaxWaitersTakeEffect(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 3 * time.Second, "0": 0, "500 MS": time.Second / 2, "PT1M": time.Minute, "Forever": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			_, locks := start(t, configured(fxmodule.Config{URL: "mem://", Wait: text, MaxWaiters: 1}))
			lock, err := locks.Acquire(t.Context(), job())
			check(t, err)
			defer func() { check(t, lock.Release()) }()
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			waited, began := make(chan time.Duration), time.Now()
			for range 2 {
				go func() { _ = locks.Do(ctx, job(), distlock.Check); waited <- time.Since(began) }()
			}
			if extra, first := <-waited, <-waited; extra != 0 || first != want {
				t.Errorf("with a wait of %q, they waited %v and %v", text, first, extra)
			}
		})
	}
}

func TestLocksWorkFromStartHookToStopHookAndNotBefore(t *testing.T) {
	start(t, fx.Invoke(func(lifecycle fx.Lifecycle, locks *distlock.Locker) {
		use := func(ctx context.Context) error { return locks.Do(ctx, job(), distlock.Check) }
		_, listErr := locks.List(t.Context(), "")
		_, statusErr := locks.Status(t.Context(), job())
		for _, err := range []error{use(t.Context()), locks.Ping(t.Context()), listErr, statusErr, locks.Break(t.Context(), job())} {
			if !errors.Is(err, distlock.ErrUnavailable) || !strings.Contains(err.Error(), "has not started") {
				t.Errorf("a constructor got %v", err)
			}
		}
		lifecycle.Append(fx.StartStopHook(use, use))
		lifecycle.Append(fx.StartHook(locks.Ping))
	}), inMemory())
}

func TestTheLockerOutlivesAServerThatWasBuiltWithoutIt(t *testing.T) {
	var locks *distlock.Locker
	server := fx.Invoke(func(lifecycle fx.Lifecycle) {
		lifecycle.Append(fx.StopHook(func(ctx context.Context) error { return locks.Do(ctx, job(), distlock.Check) }))
	})
	_, locks = start(t, server, inMemory())
}

func TestStopAwaitsHoldersAndNeverTakesTheirLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, locks := start(t, inMemory())
		lock, err := locks.Acquire(t.Context(), job())
		check(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := app.Stop(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Stop returned %v under a holder", err)
		}
		synctest.Wait()
		check(t, errors.Join(lock.Context().Err(), lock.Release()))
		synctest.Wait()
		if _, err := locks.List(t.Context(), ""); err == nil {
			t.Error("the store was left open")
		}
	})
}

// A server's stop hook waits for a request, which is queued behind another
// instance. docs/fx.md gives both outcomes, and the stop timeout between them.
func TestTheStopTimeoutMustCoverTheWaitOfQueuedRequests(t *testing.T) {
	const wait = 20 * time.Second
	for stopTimeout, wantStopped := range map[time.Duration]bool{wait - time.Second: false, wait + time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			backend := memlock.New()
			other, err := distlock.New(backend).Acquire(t.Context(), job())
			check(t, err)
			var requests sync.WaitGroup
			server := fx.Invoke(func(lifecycle fx.Lifecycle, _ *distlock.Locker) { lifecycle.Append(fx.StopHook(requests.Wait)) })
			app, locks := start(t, lent(backend), server)
			requests.Go(func() {
				if err := locks.Do(t.Context(), job(), distlock.Check, distlock.Wait(wait)); !errors.Is(err, distlock.ErrBusy) {
					t.Errorf("the request got %v", err)
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), stopTimeout)
			defer cancel()
			stopErr := app.Stop(ctx)
			requests.Wait()
			synctest.Wait()
			if err := locks.Ping(t.Context()); (stopErr == nil) != wantStopped || errors.Is(err, distlock.ErrShutdown) != wantStopped {
				t.Errorf("within %v, Stop gave %v, and Ping then %v", stopTimeout, stopErr, err)
			}
			check(t, other.Release())
		})
	}
}

func TestAHolderTakesMoreLocksWhileTheApplicationStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, locks := start(t, inMemory())
		stopped := make(chan error, 1)
		check(t, locks.Do(t.Context(), job(), func(held context.Context) error {
			go func() { stopped <- app.Stop(t.Context()) }()
			synctest.Wait()
			return locks.Do(held, distlock.Name("another"), distlock.Check)
		}))
		check(t, <-stopped)
	})
}

func TestAStartAfterTheLockerHasStoppedSaysNo(t *testing.T) {
	for _, module := range []fx.Option{inMemory(), lent(memlock.New())} {
		for _, firstStart := range []error{nil, errors.New("the port is taken")} {
			outcome := firstStart
			app := fx.New(module, fx.NopLogger, fx.Invoke(func(lifecycle fx.Lifecycle) {
				lifecycle.Append(fx.StartHook(func() error { return outcome }))
			}))
			if err := app.Start(t.Context()); !errors.Is(err, firstStart) {
				t.Fatal(err)
			}
			check(t, app.Stop(t.Context()))
			outcome = nil
			if err := app.Start(t.Context()); !errors.Is(err, distlock.ErrShutdown) {
				t.Errorf("after a start that gave %v, the next gave %v", firstStart, err)
			}
		}
	}
}

func TestAStartAfterTheStoreWasDownWorks(t *testing.T) {
	server := testserver.NewRedis(t)
	server.Kill()
	var locks *distlock.Locker
	app := fx.New(configured(fxmodule.Config{URL: server.URL()}), fx.Populate(&locks), fx.NopLogger)
	if app.Start(t.Context()) == nil {
		t.Fatal("it started with no store")
	}
	check(t, server.Restart())
	check(t, app.Start(t.Context()))
	check(t, errors.Join(locks.Do(t.Context(), job(), distlock.Check), app.Stop(t.Context())))
}

func TestAStartAfterATimeoutKeepsTheStoreAndItsLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks *distlock.Locker
		app := fx.New(inMemory(), fx.Populate(&locks), fx.NopLogger, fx.Invoke(func(lifecycle fx.Lifecycle) {
			lifecycle.Append(fx.StartHook(sync.OnceFunc(func() { time.Sleep(time.Minute) })))
			lifecycle.Append(fx.Hook{}) // fx looks at the deadline before each hook
		}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := app.Start(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		lock, err := locks.Acquire(t.Context(), job())
		check(t, errors.Join(err, app.Start(t.Context())))
		if status, err := locks.Status(t.Context(), job()); len(status.Holders) != 1 {
			t.Errorf("the store has %v, %v", status, err)
		}
		check(t, errors.Join(lock.Release(), app.Stop(t.Context())))
	})
}

type counter struct{ done atomic.Int32 }

func (*counter) Waiting(ctx context.Context, _ distlock.Event) context.Context  { return ctx }
func (*counter) Acquired(ctx context.Context, _ distlock.Event) context.Context { return ctx }
func (c *counter) Done(context.Context, distlock.Event)                         { c.done.Add(1) }

func TestTheApplicationsOwnPartsAreUsedAndLeftOpen(t *testing.T) {
	backend := memlock.New()
	own := lent(backend)
	for _, module := range []fx.Option{own, inMemory()} {
		logger, calls := slog.New(slog.DiscardHandler), &counter{}
		app, locks := start(t, module, fx.Supply(logger), fx.Provide(func() distlock.Observer { return calls }))
		check(t, errors.Join(locks.Do(t.Context(), job(), distlock.Check), app.Stop(t.Context())))
		if locks.Logger() != logger || calls.done.Load() != 1 {
			t.Errorf("the logger is %p, and %d calls were seen", locks.Logger(), calls.done.Load())
		}
		if err := locks.Do(t.Context(), job(), distlock.Check); !errors.Is(err, distlock.ErrUnavailable) {
			t.Errorf("after Stop, got %v", err)
		}
	}
	check(t, distlock.New(backend).Do(t.Context(), job(), distlock.Check))
	if err := fx.New(own, fx.Supply(fxmodule.Config{URL: "mem://"}), fx.NopLogger).Err(); !strings.Contains(fmt.Sprint(err), "would ignore") {
		t.Errorf("a URL beside a Backend gave %v", err)
	}
}

func TestAMalformedURLMatchesErrBadURL(t *testing.T) {
	app := fx.New(fx.NopLogger, fxmodule.Module, fx.Supply(fxmodule.Config{URL: "localhost:6379"}))
	if err := app.Err(); !errors.Is(err, backends.ErrBadURL) {
		t.Errorf("got %v", err)
	}
}
