//go:build interop

package interop_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
)

// site is a store that a JVM and a Go service share.
type site interface {
	goURL(lease time.Duration) string
	startJava(t *testing.T, lease time.Duration) *peer
	// javaName returns what Java calls the lock distlock.Name(name).
	javaName(name string) string
}

func onEverySite(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	t.Run("Redisson", func(t *testing.T) { t.Parallel(); test(t, newSingle(t)) })
	t.Run("Redisson on Cluster", func(t *testing.T) { t.Parallel(); test(t, newCluster(t)) })
	t.Run("Curator", func(t *testing.T) { t.Parallel(); test(t, newZoo(t)) })
}

func TestJavaAndGoSellOneStockExactly(t *testing.T) {
	const units, sellers = 1000, 4
	onEverySite(t, func(t *testing.T, s site) {
		stock := filepath.Join(t.TempDir(), "stock")
		must(t, writeStock(stock, units))
		locks, java := open(t, s.goURL(longLease)), s.startJava(t, longLease).lock("mutex", s.javaName("stock"))
		java.try(t, true) // loads Java's classes, and keeps Go from starting alone

		var byGo atomic.Int64
		var group errgroup.Group
		for range sellers {
			group.Go(func() error {
				for {
					sold, err := distlock.Call(t.Context(), locks.Locker, distlock.Name("stock"),
						func(context.Context) (bool, error) { return sellOne(stock) })
					if !sold || err != nil {
						return err
					}
					byGo.Add(1)
				}
			})
		}
		java.unlock(t)
		java.send(t, "sell", java.kind, java.name, stock)
		must(t, group.Wait())
		byJava, err := strconv.ParseInt(java.read(t), 10, 64)
		must(t, err)

		t.Logf("Java sold %d and Go %d", byJava, byGo.Load())
		if byJava+byGo.Load() != units || byJava == 0 || byGo.Load() == 0 {
			t.Errorf("want %d in all, and some by each", units)
		}
	})
}

func sellOne(stock string) (bool, error) {
	text, err := os.ReadFile(stock)
	if err != nil {
		return false, err
	}
	left, err := strconv.Atoi(string(text))
	if left == 0 {
		return false, err
	}
	time.Sleep(time.Millisecond) // room for a second holder to read the same number
	return true, writeStock(stock, left-1)
}

func writeStock(stock string, left int) error {
	return os.WriteFile(stock, []byte(strconv.Itoa(left)), 0o600)
}

func TestKillingEitherSideFreesTheOtherWithinALease(t *testing.T) {
	// The slack is for a busy machine. It is under a lease, so a second one would show.
	const lease, slack = 5 * time.Second, 4 * time.Second
	onEverySite(t, func(t *testing.T, s site) {
		killThen := func(victim *peer, awaitEntry func()) {
			t.Helper()
			victim.kill()
			killed := time.Now()
			awaitEntry()
			took := time.Since(killed)
			if t.Logf("freed %v after the kill", took); took > lease+slack {
				t.Errorf("the lease is %v", lease)
			}
		}
		locks, java := open(t, s.goURL(longLease)), s.startJava(t, lease).lock("mutex", s.javaName("job"))
		program, err := os.Executable()
		must(t, err)
		holder := startPeer(t, program, "hold", s.goURL(lease), "job")
		holder.expect(t, "holding")

		java.try(t, false)
		java.startWaiting(t)
		killThen(holder, func() { java.awaitEntry(t) })

		locks.wantBusy(t, "job")
		entered := locks.startWaiting("job")
		killThen(java.peer, func() { must(t, <-entered) })
	})
}
