package zklock

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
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
	if cause := context.Cause(lock.Context()); !errors.Is(cause, distlock.ErrLost) || !strings.Contains(cause.Error(), zksession.ErrForgotten.Error()) {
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
	zksession.Pipeline(len(ensemble.Nodes), func(i int) {
		if err := ensemble.Nodes[i].Restart(); err != nil {
			t.Error(err)
		}
	})
	must(t, ensemble.AwaitHealthy())
	hold(t, open(t, ensemble.URL()), "job", 1)
	wantTold(t, lock)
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
