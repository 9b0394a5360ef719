package zklock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/eventually"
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
		eventually.True(t, "the session is up and the bystander is watched", func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.current.isUp() && bystander.State.(*ticket).watchState == watched
		})
		link.DropReplies()
		p := claim(t, b, lock, 1)
		eventually.True(t, "the node is made", func() bool { return len(children(t, conn, s.root+"/"+lock)) > before })
		link.Cut() // or the answer might only now reach the proxy
		link.Heal()
		p.expect("failed")
		eventually.True(t, "the node is deleted", func() bool { return len(children(t, conn, s.root+"/"+lock)) == before })
	}
	bystander.release() // the session lived
}

func TestReleaseWhoseAnswerIsLostIsNoLoss(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, link := s.openBehindProxy("30s")
	holder, next := hold(t, b, "job", 1), wait(t, s.open(), "job", 1)
	eventually.True(t, "the holder is watched", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return holder.State.(*ticket).watchState == watched
	})
	link.DropReplies()
	b.Release(&holder.Ticket, 0)
	next.expect("granted")
	link.Cut()
	link.Heal()
	if err := holder.expect("released").err; err == nil || errors.Is(err, driver.ErrGone) {
		t.Fatalf("got %v, want a passing fault", err)
	}
	eventually.True(t, "the ticket is forgotten", func() bool { return b.entries() == 0 })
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
	eventually.True(t, "the connection breaks", func() bool { return !b.isUp() })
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

func TestRestartedServerKeepsLocksAndWipedOneIsRejoined(t *testing.T) {
	t.Parallel()
	s := site{t, testserver.NewZooKeeper(t), "/shop"}
	patient, brief := s.open(), open(t, s.url("ttl=2s"))
	holder, next := hold(t, patient, "job", 1), wait(t, patient, "job", 1)
	s.server.Kill()
	eventually.True(t, "the connection breaks", func() bool { return !patient.isUp() })
	must(t, s.server.Restart())
	eventually.True(t, "it comes back", patient.isUp)
	holder.release()
	next.expect("granted")

	lock := acquire(t, brief, "other")
	must(t, s.server.Wipe())
	must(t, s.server.Restart())
	receive(t, "the loss", lock.Context().Done())
	acquire(t, brief, "job")
}

func TestFollowerCutFromItsLeaderExtendsNoLease(t *testing.T) {
	t.Parallel()
	// A follower serves its clients for 20 s after it last heard from the leader.
	ensemble := testserver.NewEnsemble(t, testserver.ProxiedQuorum(), testserver.Config("syncLimit=100"))
	leader, err := ensemble.Leader()
	must(t, err)
	followers, err := ensemble.Followers()
	must(t, err)
	lock := acquire(t, open(t, followers[0].URL()+"?ttl=3s"), "job")
	heir := wait(t, open(t, leader.URL()), "job", 1)
	reader := site{t: t, server: followers[0]}.client()
	holder := children(t, reader, "/distlock/job")[0]

	ensemble.Link(followers[0], leader).BlackHole()
	heir.expect("granted")
	if cause := context.Cause(lock.Context()); !errors.Is(cause, distlock.ErrLost) {
		t.Errorf("another entered while the holder's context had %v", cause)
	}
	if children(t, reader, "/distlock/job")[0] != holder {
		t.Error("the follower was to go on showing the holder's node")
	}
}

func TestWriteGainsNoLeaseWhileItsFollowerCannotReport(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t, testserver.ProxiedQuorum(), testserver.Config("syncLimit=100"))
	leader, err := ensemble.Leader()
	must(t, err)
	followers, err := ensemble.Followers()
	must(t, err)
	b := open(t, followers[0].URL()+"?ttl=30s")
	link, conn := ensemble.Link(followers[0], leader), site{t: t, server: leader}.client()
	hold(t, b, "other", 1) // makes the root, so that the claim below is one write

	// The follower reports only when the leader asks, so the session runs down.
	link.DelayReplies(time.Hour)
	unreportedSince := time.Now()
	p := claim(t, b, "job", 1)
	eventually.True(t, "the claim reaches the leader", func() bool { return len(children(t, conn, "/distlock/job")) > 0 })
	link.DelayReplies(0)
	if lease := p.expect("granted").grant.Lease; !lease.Start.Before(unreportedSince) {
		t.Errorf("the lease starts %v after the leader last heard of the session", lease.Start.Sub(unreportedSince))
	}
}

func TestHoldersAndWaitersLiveThroughTheLeadersDeath(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t)
	leader, err := ensemble.Leader()
	must(t, err)
	var locks []*distlock.Lock
	var heirs []*probe
	for i := range 3 {
		b, name := open(t, ensemble.URL()+"?ttl=20s"), fmt.Sprint("job", i)
		locks, heirs = append(locks, acquire(t, b, name)), append(heirs, wait(t, b, name, 1))
	}
	leader.Kill()
	killed := time.Now()
	for i, heir := range heirs {
		eventually.True(t, "the new leader extends the lease", func() bool {
			heir.backend.mu.Lock()
			defer heir.backend.mu.Unlock()
			return heir.backend.current.server.Lease().Start.After(killed)
		})
		heir.stillWaits()
		must(t, locks[i].Release())
		heir.expect("granted")
	}
}

func TestSilentServerIsLeftForAnotherWithinTheLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	links := map[string]*proxy.Proxy{}
	for range 2 {
		link := proxy.New(t, s.server.Addr())
		links[link.Addr()] = link
	}
	b := open(t, "zk://"+strings.Join(slices.Collect(maps.Keys(links)), ",")+s.root+"?ttl=6s")
	lock := acquire(t, b, "job")
	links[b.current.server.Conn.Server()].BlackHole()
	select {
	case <-lock.Context().Done():
		t.Fatal(context.Cause(lock.Context()))
	case <-time.After(7 * time.Second):
		must(t, lock.Release())
	}
}

func TestBreakingConnectionsUnderLoadLeaveOneHolderAndNoNode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	link := proxy.New(t, s.server.Addr())
	var inside [5]atomic.Int32
	var entered atomic.Int64
	var backends []*Backend
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stop()
	for i := range uint64(3) {
		backends = append(backends, open(t, link.Route(s.url("ttl=30s"))))
		locks := distlock.New(backends[i], distlock.Logger(slog.New(slog.DiscardHandler)))
		for j := range uint64(8) {
			r := rand.New(rand.NewPCG(i, j))
			callers.Go(func() {
				for ctx.Err() == nil {
					key := r.IntN(len(inside))
					err := locks.Do(ctx, distlock.Name(fmt.Sprint(key)), func(context.Context) error {
						if entered.Add(1); inside[key].Add(1) > 1 {
							t.Error("two holders")
						}
						time.Sleep(100 * time.Microsecond)
						inside[key].Add(-1)
						return nil
					}, distlock.Fair(), distlock.Wait(time.Duration(r.IntN(3))*5*time.Millisecond))
					if errors.Is(err, distlock.ErrLost) {
						t.Error(err)
					} else if err != nil {
						time.Sleep(time.Millisecond)
					}
				}
			})
		}
	}
	for i := range 9 {
		goal := entered.Load() + 50
		eventually.True(t, "callers enter again", func() bool { return entered.Load() > goal })
		[]func(){link.Cut, link.DropReplies, link.BlackHole}[i%3]()
		time.Sleep(10 * time.Millisecond)
		link.Heal()
	}
	stop()
	callers.Wait()
	conn := s.client()
	eventually.True(t, "nothing is left", func() bool {
		return !slices.ContainsFunc(backends, func(b *Backend) bool { return b.entries() > 0 }) && len(children(t, conn, s.root)) == 0
	})
}

func TestCreateThatArrivesAfterItsCleanUpMakesNoNode(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t)
	for name, servers := range map[string][]*testserver.ZooKeeper{"same server": ensemble.Nodes[:1], "next server": ensemble.Nodes} {
		links := map[string]*proxy.Proxy{}
		for _, server := range servers {
			link := proxy.New(t, server.Addr())
			links[link.Addr()] = link
		}
		b := open(t, "zk://"+strings.Join(slices.Collect(maps.Keys(links)), ",")+"?ttl=6s")
		bystander, link := hold(t, b, "other "+name, 1), links[b.current.server.Conn.Server()]
		link.Stall()
		late := claim(t, b, name, 1)
		late.expect("failed")
		eventually.True(t, "the ticket is given up", func() bool {
			b.Release(&late.Ticket, 0)
			return late.expect("released").err == nil
		})
		link.Heal()
		// The request is ahead of the old connection's end, so a server that has closed
		// that connection has dealt with it.
		session := fmt.Sprintf("sid=%#x,", b.current.server.Conn.SessionID())
		eventually.True(t, "the session has only its new connection", func() bool {
			connections := 0
			for _, server := range servers {
				answer, err := server.Command("cons")
				must(t, err)
				connections += strings.Count(answer, session)
			}
			return connections == 1
		})
		hold(t, b, name, 1)
		bystander.release() // the session lived
	}
}
