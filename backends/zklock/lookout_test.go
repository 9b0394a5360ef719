package zklock

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

// busyHolder holds "job" on a server whose zxid a new one will not soon reach.
func busyHolder(t *testing.T, url string) (*Backend, *distlock.Lock) {
	t.Helper()
	b := open(t, url)
	for range 100 {
		hold(t, b, "warm-up", 1).release()
	}
	return b, acquire(t, b, "job")
}

func wantTold(t *testing.T, lock *distlock.Lock) {
	t.Helper()
	if cause := context.Cause(lock.Context()); !errors.Is(cause, distlock.ErrLost) || !strings.Contains(cause.Error(), errForgot.Error()) {
		t.Errorf("another entered while the holder's context had %v", cause)
	}
}

func TestHolderOnAWipedServerIsToldBeforeANewProcessEnters(t *testing.T) {
	t.Parallel()
	server := testserver.NewZooKeeper(t)
	b, lock := busyHolder(t, server.URL()+"?ttl=30s")
	must(t, server.Wipe())
	must(t, server.Restart())
	hold(t, open(t, server.URL()), "job", 1)
	wantTold(t, lock)

	// Holders of older releases may still run.
	claim(t, b, "other", 1).expectError("failed", errRecovery)
}

func TestHolderWhoseConnectionOnlyFellSilentIsToldOfAWipeInTime(t *testing.T) {
	t.Parallel()
	old, wiped := testserver.NewZooKeeper(t), testserver.NewZooKeeper(t)
	link := proxy.New(t, old.Addr())
	_, lock := busyHolder(t, link.Route(old.URL()))
	old.Pause()
	link.MoveTo(wiped.Addr())
	hold(t, open(t, link.Route(old.URL())), "job", 1)
	wantTold(t, lock)
}

func TestHolderOnAWipedEnsembleIsToldBeforeANewProcessEnters(t *testing.T) {
	t.Parallel()
	ensemble := testserver.NewEnsemble(t)
	_, lock := busyHolder(t, ensemble.URL()+"?ttl=30s")
	for _, node := range ensemble.Nodes {
		must(t, node.Wipe())
	}
	pipeline(len(ensemble.Nodes), func(i int) {
		if err := ensemble.Nodes[i].Restart(); err != nil {
			t.Error(err)
		}
	})
	must(t, ensemble.AwaitHealthy())
	hold(t, open(t, ensemble.URL()), "job", 1)
	wantTold(t, lock)

	// An ensemble says when it started, so even a root's first use does not wait.
	time.Sleep(settlingTime)
	wantNoPause(t, open(t, ensemble.URLAt("/first-use")))
}

func wantNoPause(t *testing.T, b *Backend) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.current.age
	if pause := a.pause(a.checkedAt, a.checkedAt); pause > 0 {
		t.Errorf("Open waited for %v", pause)
	}
}

func TestFirstUseOfAServerWithAnyOldNodeDoesNotWait(t *testing.T) {
	t.Parallel()
	s := site{t, testserver.NewZooKeeper(t), "/shop"}
	s.makeNodes(s.client(), "/kafka")
	time.Sleep(settlingTime)
	wantNoPause(t, s.open())
}

func TestOnlyTheServersClockEndsThePause(t *testing.T) {
	t.Parallel()
	s := site{t, testserver.NewZooKeeper(t), "/shop"}
	b := s.open()
	b.mu.Lock()
	// As if our clock were far ahead, and Open had not waited.
	b.current.age = age{checkedAt: time.Now().Add(time.Hour), upSince: time.Now().Add(time.Hour)}
	b.current.clock.set(time.Now().Add(2 * time.Hour).UnixMilli())
	b.mu.Unlock()
	claim(t, b, "job", 1).expectError("failed", errYoung)
}

func TestBackendFollowsAMovedAddressAndTellsItsHolders(t *testing.T) {
	t.Parallel()
	quiet, busy := testserver.NewZooKeeper(t), testserver.NewZooKeeper(t)
	busyHolder(t, busy.URLAt("/other"))
	for name, move := range map[string][2]*testserver.ZooKeeper{"to a higher zxid": {quiet, busy}, "to a lower zxid": {busy, quiet}} {
		from, to := move[0], move[1]
		link := proxy.New(t, from.Addr())
		b := open(t, link.Route(from.URL())+"?ttl=4s")
		lock := acquire(t, b, name)
		link.MoveTo(to.Addr())
		receive(t, "the loss", lock.Context().Done())
		wantTold(t, lock)
		acquire(t, b, name)
		wait(t, open(t, to.URL()), name, 1)
	}
}

func TestPauseEndsByWhicheverShowsTheGreaterAge(t *testing.T) {
	at := time.UnixMilli
	for _, c := range []struct {
		name           string
		age            age
		now, serverNow int64
		want           time.Duration
	}{
		{"a blank server", age{checkedAt: at(100)}, 600, 9e6, 1500 * time.Millisecond},
		{"a young one", age{checkedAt: at(100), upSince: at(5000)}, 100, 6500, 500 * time.Millisecond},
		{"a settled one", age{checkedAt: at(100), upSince: at(5000)}, 100, 7000, 0},
		{"one whose clock went back", age{checkedAt: at(100), upSince: at(9e6)}, 2100, 5000, 0},
	} {
		if got := c.age.pause(at(c.now), at(c.serverNow)); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestReportIsForeignOnlyOutsideWhatWeHaveSeen(t *testing.T) {
	const epoch = 1 << epochShift
	for zxid, want := range map[int64]bool{0: true, epoch + 9: true, epoch + 10: false, epoch + 20: false, epoch + 21: true, 2 * epoch: false, 2*epoch + 1: true} {
		if got := (report{zxid: zxid}).isForeign(epoch+10, epoch+20); got != want {
			t.Errorf("zxid %#x: got %v", zxid, got)
		}
	}
}

func FuzzOnlyAWholeReportIsBelieved(f *testing.F) {
	f.Add("Zookeeper version: 3.8.0\nZxid: 0x100000002\nMode: leader\nNode count: 5\n")
	f.Add("Zxid: 0x10")
	f.Add("This ZooKeeper instance is not currently serving requests\n")
	f.Fuzz(func(t *testing.T, answer string) {
		// The mode comes after the zxid, so it shows that the number was not cut short.
		if r, err := parseReport(answer); err == nil && (r.mode == "" || !strings.Contains(answer, "Zxid: ")) {
			t.Fatalf("got %+v", r)
		}
	})
}
