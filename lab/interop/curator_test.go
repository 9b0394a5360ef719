//go:build interop

package interop_test

import (
	"fmt"
	"io"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// longSession is the most that the test server grants.
const longSession = 30 * time.Second

// zooSite is a ZooKeeper server whose locks are under /curator.
type zooSite struct{ *testserver.ZooKeeper }

func newZoo(t *testing.T) zooSite { return zooSite{testserver.NewZooKeeper(t)} }

func (s zooSite) goURL(lease time.Duration) string {
	return testserver.WithParams(s.URLAt("/curator"), "ttl="+min(lease, longSession).String())
}

func (s zooSite) startJava(t *testing.T, lease time.Duration) *peer {
	return startJava(t, "zookeeper", s.Addr(), min(lease, longSession))
}

func (s zooSite) javaName(name string) string { return "/curator/" + name }

// awaitWatcher returns once a session watches another's node under path. Neither
// side polls, so from then on only that watch wakes it.
func (s zooSite) awaitWatcher(t *testing.T, path string) {
	t.Helper()
	conn, _, err := zk.Connect([]string{s.Addr()}, longSession, zk.WithLogger(log.New(io.Discard, "", 0)))
	must(t, err)
	defer conn.Close()
	eventually.True(t, "the waiter watches the holder", func() bool {
		listing, err := s.Command("wchp") // each node, then its watchers, indented
		must(t, err)
		var node string
		for line := range strings.SplitSeq(listing, "\n") {
			if session, indented := strings.CutPrefix(line, "\t"); !indented {
				node = line
			} else if strings.HasPrefix(node, path+"/") {
				exists, stat, err := conn.Exists(node)
				must(t, err)
				if exists && session != fmt.Sprintf("%#x", uint64(stat.EphemeralOwner)) {
					return true
				}
			}
		}
		return false
	})
}

func TestCuratorsMutexAndGoExcludeAndWakeEachOther(t *testing.T) {
	t.Parallel()
	site := newZoo(t)
	jvm := site.startJava(t, longSession)
	for _, c := range []struct {
		kind, path, urlEnd, name string
		mode                     distlock.Option
	}{
		{kind: "mutex", path: "/curator/lock", urlEnd: "/curator", name: "lock"},
		{kind: "mutex", path: "/shop/locks/stock/001", urlEnd: "/shop/locks/stock", name: "001"},
		{kind: "mutex", path: "/top", urlEnd: "?root=/", name: "top"},
		{kind: "mutex", path: "/curator/{cart}:7 lock-1", urlEnd: "/curator", name: "{cart}:7 lock-1"},
		{kind: "mutex", path: "/curator/shared", urlEnd: "/curator", name: "shared", mode: distlock.Shared()},
		{kind: "mutex", path: "/curator/limited", urlEnd: "/curator", name: "limited", mode: distlock.MaxHolders(3)},
		{kind: "mutex", path: "/curator/fair", urlEnd: "/curator", name: "fair", mode: distlock.Fair()},
		{kind: "multi", path: "/curator/multi", urlEnd: "/curator", name: "multi"},
	} {
		t.Run(c.name, func(t *testing.T) {
			locks, java := open(t, testserver.WithParams("zk://"+site.Addr()+c.urlEnd, "ttl=30s")), jvm.lock(c.kind, c.path)
			held := locks.hold(t, c.name, c.mode)
			java.startWaiting(t)
			site.awaitWatcher(t, c.path)
			must(t, held.Release())
			java.awaitEntry(t)

			locks.wantBusy(t, c.name, c.mode)
			entered := locks.startWaiting(c.name, c.mode)
			site.awaitWatcher(t, c.path)
			select {
			case err := <-entered:
				t.Fatalf("Go stopped waiting while Java held the lock: %v", err)
			default:
			}
			java.unlock(t)
			must(t, <-entered)

			locks.hold(t, c.name, c.mode)
			java.try(t, false)
		})
	}
}

func TestGoRefusesOrExcludesCuratorsOtherRecipes(t *testing.T) {
	t.Parallel()
	site := newZoo(t)
	locks, jvm := open(t, site.goURL(longSession)), site.startJava(t, longSession)
	modes := map[string]distlock.Option{"exclusive": {}, "shared": distlock.Shared(), "limited": distlock.MaxHolders(3)}

	for kind, recipe := range map[string]string{"read": "InterProcessReadWriteLock", "write": "InterProcessReadWriteLock", "semaphore": "semaphore"} {
		for modeName, mode := range modes {
			name := kind + "-then-" + modeName
			t.Run(name, func(t *testing.T) {
				must(t, locks.enter(name, mode)) // so that Go has a view of the path that goes stale
				java := jvm.lock(kind, site.javaName(name))
				java.try(t, true)
				wantError(t, locks.enter(name, mode), distlock.ErrUnavailable, recipe)
				java.unlock(t)
			})
		}
	}

	for _, kind := range []string{"read", "write"} {
		for modeName, mode := range modes {
			name := modeName + "-then-" + kind
			t.Run(name, func(t *testing.T) {
				java := jvm.lock(kind, site.javaName(name))
				held := locks.hold(t, name, mode)
				if kind == "read" && modeName == "shared" {
					java.try(t, true)
					return
				}
				java.try(t, false)
				java.startWaiting(t)
				site.awaitWatcher(t, java.name)
				must(t, held.Release())
				java.awaitEntry(t)
			})
		}
	}
}

// A semaphore reads only its own two children of the path, so no node of a mutex can
// hold it back. docs/from-java.md warns of this.
func TestCuratorsSemaphoreOverlooksGoAsItDoesCuratorsMutex(t *testing.T) {
	t.Parallel()
	site := newZoo(t)
	locks, jvm := open(t, site.goURL(longSession)), site.startJava(t, longSession)
	locks.hold(t, "go")
	jvm.lock("mutex", site.javaName("java")).try(t, true)
	for _, name := range []string{"go", "java"} {
		jvm.lock("semaphore", site.javaName(name)).try(t, true)
	}
}
