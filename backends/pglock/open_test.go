package pglock_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/pglock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

const password = "hunter2"

// wantFailure checks that Open names the cause, and whether it says that it will not pass.
func wantFailure(t *testing.T, url, cause string, refused bool) {
	t.Helper()
	var err error
	eventually.True(t, "Open gets an answer", func() bool { // on a busy machine it can time out first
		var backend *pglock.Backend
		if backend, err = pglock.Open(t.Context(), url, quiet()); err == nil {
			must(t, backend.Close())
		}
		return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded)
	})
	text := fmt.Sprint(err)
	if !strings.HasPrefix(text, "distlock: ") || !strings.Contains(text, cause) || strings.Contains(text, password) || errors.Is(err, driver.ErrRefused) != refused {
		t.Errorf("got %v, want %q, with refused=%v and no password", err, cause, refused)
	}
}

func schemaFor(t *testing.T, namespace string) string {
	t.Helper()
	sql, err := pglock.Schema(pglock.Namespace(namespace))
	must(t, err)
	return sql
}

func TestBadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for url, cause := range map[string]string{
		"postgres://u:hunter2@h/db?ttl=soon":                                      "ttl",
		"postgres://u:hunter2@h/db?ttl=10ms":                                      "from 1s",
		"postgres://u:hunter2@h/db?namespace=a%22b":                               "namespace",
		"postgres://u:hunter2@h/db?restart_grace=never":                           "auto or off",
		"postgres://u:hunter2@h/db?sslmode=maybe":                                 "sslmode is invalid",
		"postgres://u@h/db?Password=hunter2&connect_timeout=x":                    "connect_timeout",
		"postgres://u:hunter2@h/db?sslmode=verify-full&sslrootcert=/no/such/file": "no such file",
		"postgres://u:hunter2/x@h/db":                                             "%2F",
		"postgres://u:hunter2@h:port/db":                                          "host 1",
		"mysql://u:hunter2@h/db":                                                  "must be postgres",
		"host=h password=hunter2":                                                 "must start with a scheme",
	} {
		wantFailure(t, url, cause, false)
		if _, err := pglock.Open(t.Context(), url); !errors.Is(err, backends.ErrBadURL) {
			t.Errorf("%s gave %v", url, err)
		}
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.Password(password), testserver.TLS())
	pooler, standby := server.NewPgBouncer(t), startStandby(t, server)
	stranger, err := testserver.WriteCerts(t.TempDir())
	must(t, err)
	dead := proxy.New(t, server.Addr())
	dead.Close()
	run(t, server, "CREATE ROLE guest LOGIN PASSWORD '"+password+"'; CREATE SCHEMA closed")
	with := func(url, old, replacement string) string { return strings.Replace(url, old, replacement, 1) }
	secure := func(mode, ca string) string { return with(server.URL(), "disable", mode+"&sslrootcert="+ca) }
	guest := with(server.URL(), "postgres:"+password, "guest:"+password)

	for name, c := range map[string]struct{ url, cause string }{
		"password":            {with(server.URL(), password, password+"0"), "password authentication failed"},
		"password, pooled":    {with(pooler.URL(), password, password+"0"), "authentication failed"},
		"database":            {server.URLOf("absent"), `database "absent" does not exist`},
		"parameter":           {server.URL() + "&tll=5s", `"tll"`},
		"parameter's value":   {server.URL() + "&statement_timeout=soon", `"soon"`},
		"server's parameter":  {server.URL() + "&max_connections=5", "cannot be changed"},
		"reserved namespace":  {server.URL() + "&namespace=pg_locks", "unacceptable schema name"},
		"authority":           {secure("verify-full", stranger.CAFile), "unknown authority"},
		"authority alone":     {secure("verify-ca", stranger.CAFile), "unknown authority"},
		"client certificate":  {secure("verify-full", server.Certs().CAFile) + "&sslcert=" + stranger.CertFile + "&sslkey=" + stranger.KeyFile, "tls: "},
		"no TLS":              {with(pooler.URL(), "disable", "require"), "refused TLS"},
		"standby":             {standby.URL(), "is a standby"},
		"no right to create":  {guest, "pglock.Schema"},
		"no right to the one": {guest + "&namespace=closed", "permission denied for schema closed"},
	} {
		t.Run(name, func(t *testing.T) { wantFailure(t, c.url, c.cause, true) })
	}
	t.Run("nobody there", func(t *testing.T) { wantFailure(t, dead.Route(server.URL()), "connection refused", false) })

	t.Run("a later schema", func(t *testing.T) {
		run(t, server, strings.NewReplacer("version <> 1", "version <> 2", "has version 1", "has version 2", "require(1)", "require(2)").
			Replace(schemaFor(t, "later")))
		wantFailure(t, server.URL()+"&namespace=later", "the schema has version 2", true)
	})

	for name, url := range map[string]string{
		"TLS":                      secure("verify-full", server.Certs().CAFile),
		"a pooler with a password": pooler.URL(),
		"the primary among hosts":  with(server.URL(), server.Addr(), dead.Addr()+","+standby.Addr()+","+server.Addr()),
		"a pool's URL, pasted":     `DATABASE_URL="` + with(server.URL(), "postgres://", "postgresql://") + `&pool_max_conns=9&options=-c%20search_path%3Dx"`,
	} {
		t.Run(name+" works", func(t *testing.T) {
			backend, err := backends.Open(t.Context(), url, backends.With(pglock.Scheme))
			must(t, err)
			must(t, lockerOn(t, backend).Do(t.Context(), scope.Key(name), nothing, distlock.Wait(time.Minute)))
		})
	}

	t.Run("the printed schema serves a role with no right to make it", func(t *testing.T) {
		run(t, server, schemaFor(t, "printed")+`;
			GRANT USAGE ON SCHEMA printed TO guest;
			GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA printed TO guest;
			ALTER TABLE printed.distlock_tickets OWNER TO guest`)
		must(t, open(t, guest, "namespace=printed").Do(t.Context(), scope.Key(1), nothing, distlock.Wait(time.Minute)))
	})
	t.Run("a role that owns its schema needs no more", func(t *testing.T) {
		run(t, server, "CREATE SCHEMA own AUTHORIZATION guest")
		must(t, open(t, guest, "namespace=own").Do(t.Context(), scope.Key(1), nothing, distlock.Wait(time.Minute)))
	})
}

func TestFullDiskIsNamed(t *testing.T) {
	t.Parallel()
	const full = "/dev/full" // every write to it fails as on a full disk
	if _, err := os.Stat(full); err != nil {
		t.Skip(err)
	}
	server := testserver.NewPostgres(t)
	run(t, server, schemaFor(t, "distlock"))
	file := filepath.Join(server.DataDir(), run(t, server, "SELECT pg_relation_filepath('distlock.distlock_tickets')"))
	must(t, errors.Join(os.Remove(file), os.Symlink(full, file)))
	wantFailure(t, server.URL(), "No space left on device", false)
}

func TestBackendsOnOneServer(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t)
	atOnce(t, map[string]func(*testing.T, *testserver.Postgres){
		"ten make the schema at once":             tenMakeTheSchema,
		"an exhausted pool is lent":               exhaustedPoolIsLent,
		"inspecting stores nothing":               inspectingStoresNothing,
		"a crowd needs four connections":          crowdNeedsFourConnections,
		"no more connections are to be had":       noMoreConnections,
		"the table does not bloat":                tableDoesNotBloat,
		"a waiter is woken by a notification":     waiterIsNotified,
		"many idle waiters need no heartbeats":    manyIdleWaiters,
		"what is stored is what others will read": storedFormIsPinned,
	}, func(t *testing.T, test func(*testing.T, *testserver.Postgres)) { test(t, server) })
}

func tenMakeTheSchema(t *testing.T, server *testserver.Postgres) {
	url, schema := inNewNamespace(server.URL())
	var instances sync.WaitGroup
	for range 10 {
		instances.Go(func() {
			backend, err := pglock.Open(t.Context(), url, quiet())
			if err == nil {
				err = backend.Close()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	instances.Wait()
	paused := "SELECT grants_from > extract(epoch FROM server_started + '2.6 s') * 1e6 FROM " + schema + ".distlock_witness"
	if got := run(t, server, paused); got != "f" {
		t.Errorf("whether a first use waited for more than the server's start: %q", got)
	}
}

func exhaustedPoolIsLent(t *testing.T, server *testserver.Postgres) {
	url := server.URL() + "&pool_max_conns=1"
	var hooked atomic.Int32
	hook := func(context.Context, *pgx.Conn) error { hooked.Add(1); return nil }
	config, err := pgxpool.ParseConfig(strings.Replace(url, "postgres@", "nobody@", 1))
	must(t, err)
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.User = "postgres"; return nil }
	config.AfterConnect = hook
	configured, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer configured.Close()
	second, err := pgxpool.New2(t.Context(), url, pgxpool.Options{AfterConnect: hook})
	must(t, err)
	defer second.Close()

	for _, pool := range []*pgxpool.Pool{configured, second} {
		only, err := pool.Acquire(t.Context())
		must(t, err)
		defer only.Release()
		before := hooked.Load()
		backend := pglock.New(pool, pglock.Namespace("lent"), quiet())
		must(t, lockerOn(t, backend).Do(t.Context(), scope.Key(1), nothing, distlock.Wait(time.Minute)))
		must(t, backend.Close())
		must(t, only.Ping(t.Context()))
		if hooked.Load() == before {
			t.Error("the pool's AfterConnect was not called")
		}
	}
}

func inspectingStoresNothing(t *testing.T, server *testserver.Postgres) {
	url, schema := inNewNamespace(server.URL())
	backend, err := backends.Open(t.Context(), url, backends.With(pglock.Scheme), backends.InspectOnly())
	must(t, err)
	operator := lockerOn(t, backend)
	keys, err := operator.List(t.Context(), "")
	must(t, errors.Join(err, operator.Break(t.Context(), scope.Key(1))))
	if made := run(t, server, "SELECT to_regnamespace('"+schema+"')"); made != "" || len(keys) > 0 {
		t.Errorf("it made the schema %q, and listed %v", made, keys)
	}
	if err := operator.Do(t.Context(), scope.Key(1), nothing); !errors.Is(err, distlock.ErrRefused) {
		t.Errorf("Do gave %v", err)
	}
	h := hold(t, url, server.Addr())
	must(t, operator.Break(t.Context(), scope.Key(1)))
	eventually.True(t, "the holder is told", func() bool { return h.Context().Err() != nil })
}

// churn takes so many new keys, many at a time.
func churn(t *testing.T, locks *distlock.Locker, calls int64) {
	var made atomic.Int64
	var callers sync.WaitGroup
	for range 200 {
		callers.Go(func() {
			for n := made.Add(1); n <= calls; n = made.Add(1) {
				if err := locks.Do(t.Context(), scope.Key("new", n), nothing, distlock.Wait(time.Minute)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func crowdNeedsFourConnections(t *testing.T, server *testserver.Postgres) {
	var sockets sockets
	config, err := pgxpool.ParseConfig(server.URL())
	must(t, err)
	config.ConnConfig.DialFunc = sockets.dial
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	locks := lockerOn(t, pglock.New(pool, pglock.Namespace("crowd"), pglock.TTL(8*time.Second), quiet()))
	eventually.True(t, "the address has been checked under load", func() bool {
		churn(t, locks, 500)
		time.Sleep(200 * time.Millisecond)
		return sockets.made.Load() > 5
	})
	if most := sockets.most.Load(); most > 4 {
		t.Errorf("%d sessions were open at once", most)
	}
}

func noMoreConnections(t *testing.T, server *testserver.Postgres) {
	run(t, server, "CREATE ROLE limited LOGIN CONNECTION LIMIT 1; CREATE SCHEMA limited AUTHORIZATION limited")
	churn(t, open(t, strings.Replace(server.URL(), "postgres@", "limited@", 1), "namespace=limited"), 1000)
}

func tableDoesNotBloat(t *testing.T, server *testserver.Postgres) {
	url, schema := inNewNamespace(server.URL())
	locks := open(t, url)
	churn(t, locks, 10_000)
	// Autovacuum has a count of its own.
	vacuums := "SELECT vacuum_count FROM pg_stat_user_tables WHERE relid = '" + schema + ".distlock_tickets'::regclass"
	eventually.True(t, "the Backend vacuums", func() bool { return run(t, server, vacuums) != "0" })
}

// A heartbeat would let the waiter in too, so this listens beside it.
func waiterIsNotified(t *testing.T, server *testserver.Postgres) {
	url, schema := inNewNamespace(server.URL())
	h, locks := hold(t, url, server.Addr()), open(t, url, "application_name=waiter")
	entered := make(chan error, 1)
	go func() { entered <- locks.Do(t.Context(), scope.Key(1), nothing, distlock.Wait(time.Minute)) }()
	var owner string
	eventually.True(t, "the waiter queues", func() bool {
		owner = run(t, server, "SELECT owner FROM "+schema+".distlock_tickets WHERE state = 'waiting'")
		return owner != ""
	})
	eventually.True(t, "its Backend listens", func() bool {
		return run(t, server, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'waiter' AND query LIKE 'listen distlock_"+owner+";%'") == "1"
	})
	spy, err := pgx.Connect(t.Context(), server.URL())
	must(t, err)
	defer spy.Close(t.Context())
	_, err = spy.Exec(t.Context(), "LISTEN distlock_"+owner)
	must(t, errors.Join(err, h.Release(), <-entered))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = spy.WaitForNotification(ctx)
	must(t, err)
}

// The holders die, so only the waiters' own Backend can find that their time has come.
func manyIdleWaiters(t *testing.T, server *testserver.Postgres) {
	const keys = 300
	url, schema := inNewNamespace(server.URL())
	link := proxy.New(t, server.Addr())
	holders, locks := open(t, link.Route(url), "ttl=8s"), open(t, url)
	var waiters errgroup.Group
	for i := range keys {
		_, err := holders.Acquire(t.Context(), scope.Key(i), distlock.Wait(time.Minute))
		must(t, err)
		waiters.Go(func() error { return locks.Do(t.Context(), scope.Key(i), nothing, distlock.Wait(2*time.Minute)) })
	}
	quiet := fmt.Sprintf(`SELECT count(*) FROM unnest(%s.distlock_keep_alive(0, 0, array(
		SELECT (key, 0, 0, 0, 1, 0, false, false, null)::%[1]s.distlock_op FROM %[1]s.distlock_tickets WHERE state = 'waiting'))) quiet WHERE quiet`, schema)
	eventually.True(t, "every awaited lock is quiet", func() bool { return run(t, server, quiet) == fmt.Sprint(keys) })
	link.Cut()
	must(t, waiters.Wait())
}

func storedFormIsPinned(t *testing.T, server *testserver.Postgres) {
	url, schema := inNewNamespace(server.URL())
	hold(t, url, server.Addr())
	const want = "test:1c4dfa193f329c9c|t|0|granted|1|6000000"
	got := run(t, server, `SELECT convert_from(name, 'UTF8'), uuid_send(key) = substr(sha256(name), 1, 16), place, state, max_holders, lease
		FROM `+schema+`.distlock_tickets WHERE state <> 'canary'`)
	if got != want {
		t.Errorf("the ticket is %s, want %s", got, want)
	}
}

// Whatever a URL is, no password in it shows in the error.
func FuzzPasswordStaysSecret(f *testing.F) {
	for _, tail := range []string{"h:0", "h/db?sslmode=x", "h,h2:1,h3/?port=1,2", "/?host=/a&target_session_attrs=%"} {
		f.Add(tail)
	}
	f.Fuzz(func(t *testing.T, tail string) {
		if decoded, _ := url.QueryUnescape(tail); strings.Contains(tail+decoded, password) {
			t.Skip()
		}
		if err := pglock.CheckURL("postgres://u:" + password + "@" + tail); err != nil && strings.Contains(err.Error(), password) {
			t.Error(err)
		}
	})
}
