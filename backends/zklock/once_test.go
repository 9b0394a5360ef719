package zklock

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
)

func succeed(t testing.TB, b *Backend, lock string, window time.Duration) error {
	return distlock.New(b, distlock.DefaultWait(patience)).Do(t.Context(), distlock.Name(lock),
		func(context.Context) error { return nil }, distlock.Once(window))
}

func TestOnceKeepsItsRecordsOutOfTheIndexAndAnyBackendSweepsThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, conn := s.open(), s.client()
	for i := range 20 {
		if err := succeed(t, a, fmt.Sprint(i), time.Second); !errors.Is(err, distlock.ErrNotRecorded) {
			must(t, err)
		}
	}
	if err := succeed(t, a, "job", time.Hour); !errors.Is(err, distlock.ErrNotRecorded) {
		must(t, err)
	}
	const job = "/%records/%once/5e/8c9902207afaeb7120430c585a445f21e92932081d64bc99f80e4925bcb002"
	eventually.True(t, "the record is where the docs say", func() bool { return len(children(t, conn, s.root+job)) == 1 })
	must(t, a.Close())

	b := s.open()
	eventually.True(t, "only the live record's shard is left", func() bool { return len(children(t, conn, s.root+"/%records/%once")) == 1 })
	if indexed := children(t, conn, s.root+"/%records"); len(indexed) != 1 {
		t.Errorf("the index has %v", indexed)
	}
	if err := succeed(t, b, "job", time.Hour); !errors.Is(err, distlock.ErrDuplicate) {
		t.Errorf("got %v", err)
	}
}

func TestRecordThatIsRefusedIsReportedAndFreesTheLock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	s.makeNodes(conn, s.root)
	_, err := conn.Create(s.root+"/%records", nil, zk.FlagPersistent, zk.WorldACL(zk.PermRead))
	must(t, err)
	for range 2 {
		if err := succeed(t, b, "job", time.Hour); !errors.Is(err, distlock.ErrNotRecorded) || errors.Is(err, distlock.ErrRefused) {
			t.Fatalf("got %v", err)
		}
	}
}
