package zklock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

func (s site) openBehindProxy(ttl string) (*Backend, *proxy.Proxy) {
	s.t.Helper()
	link := proxy.New(s.t, s.server.Addr())
	return open(s.t, link.Route(s.url("ttl="+ttl))), link
}

func acquire(t *testing.T, b *Backend, name string) *distlock.Lock {
	t.Helper()
	locks := distlock.New(b, distlock.Logger(slog.New(slog.DiscardHandler)))
	lock, err := locks.Acquire(t.Context(), distlock.Name(name), distlock.Wait(patience))
	must(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

func TestNodeWhoseCreationGotNoAnswerIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("30s")
	conn, bystander := s.client(), hold(t, b, "other", 1)
	for _, lock := range []string{"new", "other"} {
		before := len(children(t, conn, s.root+"/"+lock))
		eventually(t, "the session is up and the bystander is watched", func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.current.up && bystander.State.(*ticket).watched
		})
		link.DropReplies()
		p := claim(t, b, lock, 1)
		eventually(t, "the node is made", func() bool { return len(children(t, conn, s.root+"/"+lock)) > before })
		link.Heal()
		p.expect("failed")
		eventually(t, "the node is deleted", func() bool { return len(children(t, conn, s.root+"/"+lock)) == before })
	}
	bystander.release() // the session lived
}

func TestReleaseWhoseAnswerIsLostIsNoLoss(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("30s")
	holder, next := hold(t, b, "job", 1), wait(t, s.open(), "job", 1)
	eventually(t, "the holder is watched", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return holder.State.(*ticket).watched
	})
	link.DropReplies()
	b.Release(&holder.Ticket, 0)
	next.expect("granted")
	link.Heal()
	if err := holder.expect("released").err; err == nil || errors.Is(err, driver.ErrGone) {
		t.Fatalf("got %v, want a passing fault", err)
	}
	eventually(t, "the ticket is forgotten", func() bool { return b.entries() == 0 })
	holder.release()
}

func TestOutageWithinTheSessionKeepsPlacesAndFinishesReleases(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("30s")
	other := s.open()
	leaver, heir := hold(t, b, "left", 1), wait(t, other, "left", 1)
	holder, waiter := hold(t, other, "awaited", 1), wait(t, b, "awaited", 1)
	broken := hold(t, b, "broken", 1)
	waiter.stillWaits()

	link.Cut()
	eventually(t, "the connection breaks", func() bool { return !b.isUp() })
	b.Release(&leaver.Ticket, 0)
	wantError(t, leaver.expect("released").err, link.Addr())
	wantError(t, claim(t, b, "new", 1).expect("failed").err, link.Addr())
	holder.release()
	must(t, other.Break(t.Context(), "broken"))
	link.Heal()

	heir.expect("granted")
	waiter.expect("granted")
	broken.expectError("lost", driver.ErrBroken)
}

func TestExpiredSessionsTicketsAreNeverGranted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("2s")
	other, conn := s.open(), s.client()
	holder := hold(t, other, "awaited", 1)
	waiter, lock := wait(t, b, "awaited", 1), acquire(t, b, "held")
	heir := wait(t, other, "held", 1)

	link.BlackHole()
	inFlight := claim(t, b, "new", 1)
	heir.expect("granted")
	if cause := context.Cause(lock.Context()); !errors.Is(cause, distlock.ErrLost) {
		t.Errorf("another entered while the holder's context had %v", cause)
	}
	holder.release()
	link.Heal()
	waiter.expect("failed")
	inFlight.expect("failed")
	acquire(t, b, "awaited")
	if nodes := children(t, conn, s.root+"/new"); len(nodes) > 0 {
		t.Errorf("the old session's request made %v in the new one", nodes)
	}
}

func TestHolderOfAnEndedSessionIsToldOnReconnecting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("2s")
	holder, heir := hold(t, b, "job", 1), wait(t, s.open(), "job", 1)
	// As if the server's clock ran fast: it ends the session before we give it up.
	b.mu.Lock()
	b.current.negotiated = time.Hour
	b.mu.Unlock()
	link.Cut()
	heir.expect("granted")
	link.Heal()
	holder.expectError("lost", errExpired)
	acquire(t, b, "other")
}

func TestRestartedServerKeepsLocksAndWipedOneIsRejoined(t *testing.T) {
	t.Parallel()
	s := site{t, testserver.NewZooKeeper(t), "/shop"}
	patient, brief := s.open(), open(t, s.url("ttl=2s"))
	holder, next := hold(t, patient, "job", 1), wait(t, patient, "job", 1)
	s.server.Kill()
	eventually(t, "the connection breaks", func() bool { return !patient.isUp() })
	must(t, s.server.Restart())
	eventually(t, "it comes back", patient.isUp)
	holder.release()
	next.expect("granted")

	lock := acquire(t, brief, "other")
	must(t, s.server.Wipe())
	must(t, s.server.Restart())
	receive(t, "the loss", lock.Context().Done())
	acquire(t, brief, "job")
}

func TestEnsembleFaults(t *testing.T) {
	t.Parallel()
	// A follower serves its clients for 20 s after it last heard from the leader.
	ensemble := testserver.NewEnsemble(t, testserver.ProxiedQuorum(), testserver.Config("syncLimit=100"))
	leader, err := ensemble.Leader()
	must(t, err)
	followers, err := ensemble.Followers()
	must(t, err)

	t.Run("a follower cut from its leader extends no lease", func(t *testing.T) {
		lock := acquire(t, open(t, followers[0].URL()+"?ttl=3s"), "cut")
		heir := wait(t, open(t, leader.URL()), "cut", 1)
		reader := site{t: t, server: followers[0]}.client()
		_, _, err := reader.Exists("/")
		must(t, err)

		link := ensemble.Link(followers[0], leader)
		link.BlackHole()
		defer link.Heal()
		heir.expect("granted")
		if cause := context.Cause(lock.Context()); !errors.Is(cause, distlock.ErrLost) {
			t.Errorf("another entered while the holder's context had %v", cause)
		}
		if stale := children(t, reader, "/distlock/cut"); len(stale) == 0 {
			t.Error("the follower was to go on showing the holder's node")
		}
	})
	must(t, ensemble.AwaitHealthy())

	t.Run("holders and waiters live through the leader's death", func(t *testing.T) {
		var locks []*distlock.Lock
		var heirs []*probe
		for i := range 3 {
			name := fmt.Sprint("job", i)
			locks = append(locks, acquire(t, open(t, ensemble.URL()+"?ttl=20s"), name))
			heirs = append(heirs, wait(t, open(t, ensemble.URL()+"?ttl=20s"), name, 1))
		}
		leader.Kill()
		killed := time.Now()
		for i, lock := range locks {
			b := heirs[i].backend
			eventually(t, "the new leader extends the lease", func() bool {
				b.mu.Lock()
				defer b.mu.Unlock()
				return b.current.up && b.current.lease.Start.After(killed)
			})
			heirs[i].stillWaits()
			must(t, lock.Release())
			if lease := heirs[i].expect("granted").grant.Lease; lease.Start.Before(killed) {
				t.Errorf("the grant's lease starts %v before the failover", killed.Sub(lease.Start))
			}
		}
	})
}
