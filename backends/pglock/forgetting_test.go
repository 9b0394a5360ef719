package pglock_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

const (
	scope distlock.Scope = "test"
	// lease is well over the pause of a newcomer, so that the one cannot pass for the other.
	lease = "ttl=6s"
)

// holder has a lock, by way of a link that a test can cut.
type holder struct {
	*distlock.Lock
	link  *proxy.Proxy
	token int64
}

func hold(t *testing.T, url, addr string) holder {
	t.Helper()
	link := proxy.New(t, addr)
	lock, err := open(t, link.Route(url), lease).Acquire(t.Context(), scope.Key(1), distlock.Wait(time.Minute))
	must(t, err)
	token, err := distlock.Token(lock.Context(), scope.Key(1))
	must(t, err)
	return holder{lock, link, token}
}

// isSucceededSafely has a new process take the lock, and checks that h was told first.
func (h holder) isSucceededSafely(t *testing.T, url string) {
	t.Helper()
	must(t, open(t, url, lease).Do(t.Context(), scope.Key(1), func(ctx context.Context) error {
		if cause := context.Cause(h.Context()); !errors.Is(cause, distlock.ErrLost) {
			t.Errorf("there are two holders: the first one's context has %v", cause)
		}
		token, err := distlock.Token(ctx, scope.Key(1))
		if token <= h.token {
			t.Errorf("token %d follows %d", token, h.token)
		}
		return err
	}, distlock.Wait(time.Minute)))
}

func run(t *testing.T, server *testserver.Postgres, sql string) string {
	t.Helper()
	rows, err := server.SQL(sql)
	must(t, err)
	return rows
}

func startStandby(t *testing.T, primary *testserver.Postgres) *testserver.Postgres {
	t.Helper()
	standby, err := primary.StartStandby()
	must(t, err)
	eventually.True(t, "the standby follows", func() bool { return run(t, primary, "SELECT state FROM pg_stat_replication") == "streaming" })
	return standby
}

func TestServerThatForgets(t *testing.T) {
	t.Parallel()
	atOnce(t, map[string]func(*testing.T){
		"OperatorWhoWipesTheLocksAdmitsNoSecondHolder":        operatorWhoWipesTheLocksAdmitsNoSecondHolder,
		"HolderThatIsHeldUpOutlivesTheRecordOfItsLooks":       holderThatIsHeldUpOutlivesTheRecordOfItsLooks,
		"NewSchemaBehindAPoolerLeavesOthersTimeToLook":        newSchemaBehindAPoolerLeavesOthersTimeToLook,
		"CrashKeepsRecordsAndAdmitsNoSecondHolder":            crashKeepsRecordsAndAdmitsNoSecondHolder,
		"HolderOutlivesACleanRestartAndTerminatedConnections": holderOutlivesACleanRestartAndTerminatedConnections,
		"PromotedStandbyThatLacksTheHolderAdmitsNoSecond":     promotedStandbyThatLacksTheHolderAdmitsNoSecond,
		"HolderFollowsItsAddressAwayFromAPrimaryThatStaysUp":  holderFollowsItsAddressAwayFromAPrimaryThatStaysUp,
		"SynchronousStandbyKeepsTwoPrimariesFromBothGranting": synchronousStandbyKeepsTwoPrimariesFromBothGranting,
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func operatorWhoWipesTheLocksAdmitsNoSecondHolder(t *testing.T) {
	server := testserver.NewPostgres(t)
	atOnce(t, map[string]string{
		"truncate":   "TRUNCATE $.distlock_tickets",
		"delete":     "DELETE FROM $.distlock_tickets",
		"drop table": "DROP TABLE $.distlock_tickets",
		"restore its rows": `CREATE TABLE $.dump AS SELECT * FROM $.distlock_tickets WHERE state = 'canary';
			TRUNCATE $.distlock_tickets; INSERT INTO $.distlock_tickets SELECT * FROM $.dump`,
		"restore a dump": `CREATE UNLOGGED TABLE $.dump (LIKE $.distlock_tickets INCLUDING ALL);
			INSERT INTO $.dump SELECT * FROM $.distlock_tickets WHERE state = 'canary';
			DROP TABLE $.distlock_tickets; ALTER TABLE $.dump RENAME TO distlock_tickets`,
	}, func(t *testing.T, sql string) {
		url, schema := inNewNamespace(server.URL())
		h := hold(t, url, server.Addr())
		h.link.Cut() // while the owners' table stands, the holder need not even have a session
		alter(t, server, schema, sql)
		h.isSucceededSafely(t, url)
	})
}

func holderThatIsHeldUpOutlivesTheRecordOfItsLooks(t *testing.T) {
	server := testserver.NewPostgres(t)
	atOnce(t, map[string]string{
		"drop schema":           "DROP SCHEMA $ CASCADE",
		"restore an old backup": "TRUNCATE $.distlock_tickets; UPDATE $.distlock_owners SET looked = 0",
	}, func(t *testing.T, sql string) {
		url, schema := inNewNamespace(server.URL())
		name := strings.Trim(schema, `"`)
		h := hold(t, testserver.WithParams(url, "application_name="+name), server.Addr())
		sessions := " FROM pg_stat_activity WHERE application_name = '" + name + "' AND query "
		eventually.True(t, "it listens", func() bool {
			return run(t, server, "SELECT count(*)"+sessions+"LIKE 'listen%' AND state = 'idle'") == "1"
		})
		// Its requests wait, as behind the operator's statement, and their sessions end, as after a time-out.
		h.link.DelayRequests(time.Hour)
		run(t, server, "SELECT pg_terminate_backend(pid, 60000)"+sessions+"NOT LIKE 'listen%'")
		alter(t, server, schema, sql)
		h.isSucceededSafely(t, url)
	})
}

func newSchemaBehindAPoolerLeavesOthersTimeToLook(t *testing.T) {
	server := testserver.NewPostgres(t)
	open(t, server.URL()) // which waits until the server is no longer new
	pause := func(url string) string {
		url, schema := inNewNamespace(url)
		open(t, url)
		return run(t, server, "SELECT greatest(grants_from - epoch, 0) FROM "+schema+".distlock_witness")
	}
	if direct, pooled := pause(server.URL()), pause(server.NewPgBouncer(t).URL()); direct != "0" || pooled != "2500000" {
		t.Errorf("the pause is %s µs, and %s µs behind a pooler", direct, pooled)
	}
}

func crashKeepsRecordsAndAdmitsNoSecondHolder(t *testing.T) {
	// With these, only a commit that asks for it is written out before the crash.
	server := testserver.NewPostgres(t, testserver.Config("synchronous_commit = off", "wal_writer_delay = 10s"))
	order := scope.Key("order").Once(time.Hour)
	h, locks := hold(t, server.URL(), server.Addr()), open(t, server.URL(), lease)
	h.link.Cut()
	eventually.True(t, "the success is recorded", func() bool {
		err := locks.Do(t.Context(), order, nothing)
		return err == nil || errors.Is(err, distlock.ErrDuplicate)
	})
	must(t, server.Restart())
	h.isSucceededSafely(t, server.URL())
	if err := locks.Do(t.Context(), order, nothing, distlock.Wait(time.Minute)); !errors.Is(err, distlock.ErrDuplicate) {
		t.Errorf("after the crash, a repeat got %v", err)
	}
}

func holderOutlivesACleanRestartAndTerminatedConnections(t *testing.T) {
	server := testserver.NewPostgres(t)
	locks := open(t, server.URL(), "ttl=2m")
	lock, err := locks.Acquire(t.Context(), scope.Key(1), distlock.Wait(time.Minute))
	must(t, err)
	server.Shutdown()
	must(t, server.Restart())
	run(t, server, "VACUUM FULL")
	run(t, server, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
	// A pause of a whole lease would outlast this wait.
	must(t, locks.Do(t.Context(), scope.Key(2), nothing, distlock.Wait(time.Minute)))
	if status, err := open(t, server.URL()).Status(t.Context(), scope.Key(1)); len(status.Holders) != 1 {
		t.Errorf("the lock has the holders %v (%v)", status.Holders, err)
	}
	must(t, lock.Release())
}

func promotedStandbyThatLacksTheHolderAdmitsNoSecond(t *testing.T) {
	primary := testserver.NewPostgres(t)
	standby := startStandby(t, primary)
	earlier := open(t, primary.URL(), lease)
	eventually.True(t, "the standby has a look", func() bool {
		rows, _ := standby.SQL("SELECT count(*) FROM distlock.distlock_owners") // at first it lacks the table
		return rows == "1"
	})
	must(t, earlier.Ping(t.Context()))
	run(t, standby, "ALTER SYSTEM SET primary_conninfo = ''")
	run(t, standby, "SELECT pg_reload_conf()")
	eventually.True(t, "all the leases that the standby knows of end", func() bool {
		return run(t, standby, "SELECT max(looked + lease) < distlock.distlock_now() FROM distlock.distlock_owners") == "t"
	})
	h := hold(t, primary.URL(), primary.Addr())
	primary.Kill()
	must(t, standby.Promote())
	h.isSucceededSafely(t, standby.URL())
}

func holderFollowsItsAddressAwayFromAPrimaryThatStaysUp(t *testing.T) {
	primary := testserver.NewPostgres(t)
	h := hold(t, primary.URL(), primary.Addr())
	standby := startStandby(t, primary)
	must(t, standby.Promote())
	h.link.MoveTo(standby.Addr())
	h.isSucceededSafely(t, standby.URL())
}

// Here the holder's address still leads to the old primary.
func synchronousStandbyKeepsTwoPrimariesFromBothGranting(t *testing.T) {
	primary := testserver.NewPostgres(t, testserver.Config("client_min_messages = error"))
	standby := startStandby(t, primary)
	run(t, primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	run(t, primary, "SELECT pg_reload_conf()")
	eventually.True(t, "the standby is synchronous", func() bool { return run(t, primary, "SELECT sync_state FROM pg_stat_replication") == "sync" })
	h, stranded := hold(t, primary.URL(), primary.Addr()), open(t, primary.URL(), lease)
	must(t, standby.Promote())

	// A wait that is cancelled ends in success, which must not count.
	ctx, stop := context.WithCancel(t.Context())
	cancelling := make(chan struct{})
	go func() {
		defer close(cancelling)
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			_, _ = query[bool](primary.URL(), "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
		}
	}()
	defer func() { stop(); <-cancelling }()

	h.isSucceededSafely(t, standby.URL())
	if err := stranded.Ping(t.Context()); !errors.Is(err, distlock.ErrUnavailable) {
		t.Errorf("on the old primary, Ping gave %v", err)
	}
}
