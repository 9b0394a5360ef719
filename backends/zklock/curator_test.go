package zklock

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/eventually"
)

const curatorID = "_c_5f0c6f9e-3b1a-4c55-9d1e-0a4b7c2d8e11-"

func TestCuratorMutexNodesAreHonoured(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, java := s.open(), s.client()
	path := s.plant(java, "lock", curatorID+"lock-", zk.FlagEphemeralSequential)
	reader := wait(t, b, "lock", driver.Unlimited)
	status, err := b.Status(t.Context(), "lock")
	if err != nil || len(status.Holders) != 1 || status.Holders[0].Mode != 1 || status.Holders[0].Token != 0 || status.Waiting != 1 {
		t.Fatalf("Status gives %+v, %v", status, err)
	}
	must(t, b.Break(t.Context(), "lock"))
	if data, _, err := java.Get(path); string(data) != "__REVOKE__" {
		t.Fatalf("after Break the node has %q, %v", data, err)
	}
	reader.stillWaits()
	must(t, java.Delete(path, -1))
	reader.expect("granted")
}

// Curator orders children by the text after the last of each of a recipe's marks.
func curatorOrder(names []string, marks ...string) []string {
	key := func(name string) string {
		for _, mark := range marks {
			if i := strings.LastIndex(name, mark); i >= 0 {
				name = name[i+len(mark):]
			}
		}
		return name
	}
	return slices.SortedFunc(slices.Values(names), func(a, b string) int { return strings.Compare(key(a), key(b)) })
}

func TestCuratorSortsItsNewNodeBehindOurs(t *testing.T) {
	for _, limit := range []int32{1, 3, driver.Unlimited} {
		ours := nodePrefix(^uint64(0), limit) + "0000000005"
		for _, marks := range [][]string{{"lock-"}, {"__READ__", "__WRIT__"}} {
			for _, mark := range marks {
				if order := curatorOrder([]string{curatorID + mark + "0000000006", ours}, marks...); order[0] != ours {
					t.Errorf("Curator would see %v", order)
				}
			}
		}
		if order := curatorOrder([]string{ours, curatorID + "lock-0000000004"}, "lock-"); order[1] != ours {
			t.Errorf("Curator would see %v", order)
		}
	}
}

func TestOtherRecipesNodesAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, java := s.open(), s.client()
	for _, c := range []struct {
		lock, child string
		flags       int32
		cause       string
	}{
		{"read", curatorID + "__READ__", zk.FlagEphemeralSequential, "InterProcessReadWriteLock"},
		{"write", curatorID + "__WRIT__", zk.FlagEphemeralSequential, "InterProcessReadWriteLock"},
		{"semaphore", "leases", zk.FlagPersistent, "semaphore"},
		{"tree", "branch", zk.FlagPersistent, `"branch"`},
	} {
		s.plant(java, c.lock, c.child, c.flags)
		p := claim(t, b, c.lock, driver.Unlimited)
		wantError(t, p.expectError("failed", driver.ErrRefused).err, c.cause)
		p.release()
		if left := children(t, java, s.root+"/"+c.lock); len(left) != 1 {
			t.Errorf("%s has %v", c.lock, left)
		}
	}
}

func TestLockDirectlyUnderTheTop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, name := open(t, s.server.URL()+"?root=/"), s.root[1:]
	if path := hold(t, b, name, 1).path(); !strings.HasPrefix(path, s.root+"/_c_") {
		t.Errorf("the node is %s", path)
	}
	if locks, err := b.List(t.Context(), ""); err != nil || !slices.Equal(locks, []string{name}) {
		t.Errorf("List gives %q, %v", locks, err)
	}
}

func TestGoZookeepersLockAndOursExcludeEachOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	ours := hold(t, b, "lock", 1)
	theirs, locked := zk.NewLock(conn, s.root+"/lock", zk.WorldACL(zk.PermAll)), make(chan error, 1)
	go func() { locked <- theirs.Lock() }()
	eventually.True(t, "it queues", func() bool { return len(children(t, conn, s.root+"/lock")) == 2 })
	next := wait(t, b, "lock", 1)
	if len(locked) > 0 {
		t.Fatal("it entered beside our holder")
	}
	ours.release()
	must(t, receive(t, "its turn", locked))
	next.stillWaits()
	must(t, theirs.Unlock())
	next.expect("granted")
}
