package zklock

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestRandomClaimsAndReleasesFollowTheRule(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	backends := []*Backend{s.open(), s.open(), s.open()}
	// Lines longer than namesPerRequest are walked and extended instead of listed.
	for seed, size := range []int{4, 12, 3 * namesPerRequest, 3 * namesPerRequest} {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		var line []*probe
		holders, lastToken := 0, int64(0)
		admit := func() {
			var limits []int32
			for i, p := range line {
				if limits = append(limits, p.Limit); i >= holders && fits(limits) {
					g := p.expect("granted").grant
					if g.Token <= lastToken {
						t.Fatalf("token %d follows %d", g.Token, lastToken)
					}
					holders, lastToken = holders+1, g.Token+int64(g.SpareTokens)
				}
			}
		}
		for step := 0; step < 400+size || len(line) > 0; step++ {
			if step < 400+size && (len(line) < size*3/4 || len(line) < size && r.IntN(2) == 0) {
				limit := randomLimit(r)
				if seed == 3 && (step < size || r.IntN(40) > 0) {
					limit = driver.Unlimited // a crowd of readers
				}
				line = append(line, claim(t, backends[r.IntN(3)], "model", limit))
				if admit(); holders < len(line) {
					line[len(line)-1].expect("waiting")
				}
				continue
			}
			i := r.IntN([]int{holders, len(line)}[r.IntN(2)])
			line[i].release() // fails if a grant came before its time
			if line = slices.Delete(line, i, i+1); i < holders {
				holders--
			}
			admit()
		}
	}
}

func TestTicketsThatShareAMultiHaveRisingTokens(t *testing.T) {
	t.Parallel()
	b := newSite(t).open()
	var probes []*probe
	for range 300 {
		probes = append(probes, claim(t, b, "crowd", 1))
	}
	var last int64
	for i, p := range probes {
		a := p.next()
		if a.kind == "waiting" {
			a = p.expect("granted")
		}
		if a.grant.Token <= last {
			t.Fatalf("ticket %d is %s with token %d, after %d", i, a.kind, a.grant.Token, last)
		}
		if i%50 == 7 {
			status, err := b.Status(t.Context(), "crowd")
			if err != nil || status.Holders[0].Token != a.grant.Token {
				t.Fatalf("Status gives %+v, %v; want token %d", status, err, a.grant.Token)
			}
		}
		last = a.grant.Token + int64(a.grant.SpareTokens)
		p.release()
	}
}

func TestCrowdOfReadersNeedsNoListingsAndStillSeesAWriter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	backends, java := []*Backend{s.open(), s.open()}, s.client()
	var readers []*probe
	crowd := func() {
		for i := range 2 * namesPerRequest {
			readers = append(readers, hold(t, backends[i%2], "doc", driver.Unlimited))
		}
		last := readers[len(readers)-1]
		last.backend.mu.Lock()
		defer last.backend.mu.Unlock()
		if last.State.(*ticket).placed {
			t.Error("the last reader needed a listing")
		}
	}
	crowd()
	writer := wait(t, backends[0], "doc", 1)
	reader := wait(t, backends[1], "doc", driver.Unlimited)
	writer.release()
	reader.expect("granted")
	reader.release()

	crowd()
	path := s.plant(java, "doc", curatorID+"lock-", zk.FlagEphemeralSequential)
	reader = wait(t, backends[1], "doc", driver.Unlimited)
	must(t, java.Delete(path, -1))
	reader.expect("granted")
	reader.release()

	crowd()
	stranger := hold(t, backends[0], "doc", driver.Unlimited)
	readers = append(readers, hold(t, backends[1], "doc", driver.Unlimited))
	writer = wait(t, backends[1], "doc", 1)
	for _, p := range readers {
		p.release()
	}
	writer.stillWaits() // for a reader that its session had let pass unseen
	stranger.release()
	writer.expect("granted")
}

func TestCachedLineIsNotTrustedAcrossANewParent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	const holders, limit = 2 * namesPerRequest, 1000
	var probes []*probe
	for range holders {
		probes = append(probes, claim(t, b, "doc", limit))
	}
	// Another program replaces the whole lock, and ends at the same sequence number.
	var ops []any
	for _, p := range probes {
		p.expect("granted")
		ops = append(ops, &zk.DeleteRequest{Path: p.path(), Version: -1})
	}
	parent, acl := s.root+"/doc", zk.WorldACL(zk.PermAll)
	ops = append(ops, &zk.DeleteRequest{Path: parent, Version: -1}, &zk.CreateRequest{Path: parent, Acl: acl})
	for range holders {
		ops = append(ops, &zk.CreateRequest{Path: parent + "/lock-", Acl: acl, Flags: zk.FlagEphemeralSequential})
	}
	_, err := conn.Multi(ops...)
	must(t, err)
	wait(t, b, "doc", limit)
}

func TestNodeDeletedByHandEndsItsTicket(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b, conn := s.open(), s.open(), s.client()
	holder, second, third := hold(t, a, "job", 1), wait(t, b, "job", 1), wait(t, a, "job", 1)
	must(t, conn.Delete(second.path(), -1))
	second.expectError("failed", driver.ErrGone)
	third.stillWaits()
	must(t, conn.Delete(holder.path(), -1))
	holder.expectError("lost", driver.ErrGone)
	third.expect("granted")

	must(t, conn.Delete(third.path(), -1))
	a.Release(&third.Ticket, 0)
	if last := third.next(); last.kind == "lost" {
		third.expectError("released", driver.ErrGone)
	} else if last.err == nil {
		t.Fatal("the release did not say that the node had gone")
	}
}

func TestBreakTellsTheHolderAndOutlastsItsUpdates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.open(), s.open()
	holder, next := hold(t, a, "job", 1), wait(t, b, "job", 1)
	must(t, b.Break(t.Context(), "job"))
	holder.Followers.Store(5)
	a.Renew(&holder.Ticket)
	for a := holder.next(); a.kind != "lost"; {
		a = holder.next()
	}
	next.stillWaits()
	if status, err := b.Status(t.Context(), "job"); err != nil || !status.Holders[0].Broken {
		t.Fatalf("Status gives %+v, %v", status, err)
	}
	a.Release(&holder.Ticket, time.Hour) // a broken lock is not kept
	next.expect("granted")

	b.Release(&next.Ticket, time.Hour)
	next.expectError("released", nil)
	last := wait(t, a, "job", 1)
	must(t, a.Break(t.Context(), "job"))
	last.expect("granted")
}

func TestSinceIsWhenTheWaitEnded(t *testing.T) {
	t.Parallel()
	b := newSite(t).open()
	first, second := hold(t, b, "job", 1), wait(t, b, "job", 1)
	queued := time.Now()
	time.Sleep(10 * notableWait)
	first.release()
	second.expect("granted")
	eventually.True(t, "Since leaves out the wait", func() bool {
		status, err := b.Status(t.Context(), "job")
		return err == nil && status.Holders[0].Since.After(queued.Add(notableWait))
	})
}

func TestTriesOnAHeldLockShareOneWatch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	holder, b := hold(t, s.open(), "job", 1), s.open()
	try := newProbe(t, b, "job", 1)
	try.Try = true
	b.Claim(&try.Ticket)
	try.expect("waiting")
	try.release()
	eventually.True(t, "a try leaves nothing", func() bool { return b.entries() == 0 })

	quitter := wait(t, b, "job", 1)
	quitter.stillWaits()
	quitter.release()
	eventually.True(t, "only the watch is left", func() bool { return b.entries() == 1 })
	heir := wait(t, b, "job", 1)
	holder.release()
	heir.expect("granted")
}

func TestIdleLocksLeaveNothing(t *testing.T) {
	t.Parallel()
	// This server reaps containers once a minute, so it is the Backend that must.
	s := site{t, testserver.NewZooKeeper(t, testserver.Production()), "/idle"}
	a, b := s.open(), s.open()
	count := func() [2]int {
		nodes, err := s.server.NodeCount()
		must(t, err)
		watches, err := s.server.WatchCount()
		must(t, err)
		return [2]int{nodes, watches}
	}
	s.makeNodes(s.client(), s.root)
	eventually.True(t, "both watch the records, which Open does not wait for", func() bool { return count()[1] == 2 })
	before := count()

	var probes []*probe
	for i := range 10_000 {
		probes = append(probes, claim(t, a, fmt.Sprint("key", i), 1))
	}
	for _, p := range probes {
		p.expect("granted")
	}
	var heirs []*probe
	for _, p := range probes[:50] {
		heirs = append(heirs, wait(t, b, p.Lock, 1))
	}
	for _, p := range probes {
		a.Release(&p.Ticket, 0)
	}
	eventually.True(t, "the first Backend forgets", func() bool { return a.entries() == 0 })
	for _, p := range heirs {
		p.expect("granted")
		p.release()
	}
	eventually.True(t, "all is as before", func() bool { return count() == before && b.entries() == 0 })

	holder, waiter := hold(t, a, "open", 1), wait(t, a, "open", 1)
	must(t, a.Close())
	before[1]-- // its watch on the records
	holder.expectError("lost", driver.ErrClosed)
	waiter.expectError("failed", driver.ErrClosed)
	if after := count(); after != before {
		t.Errorf("Close left %v nodes and watches, want %v", after, before)
	}
}

func TestOnlyParentsThatDistlockMadeAreChangedOrDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	s.makeNodes(conn, s.root)
	_, err := conn.Create(s.root+"/config", []byte("precious"), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	must(t, err)
	var readers []*probe
	for range 2 * namesPerRequest {
		readers = append(readers, hold(t, b, "config", driver.Unlimited))
	}
	for _, p := range readers {
		p.release()
	}
	eventually.True(t, "the Backend forgets", func() bool { return b.entries() == 0 })
	if data, _, err := conn.Get(s.root + "/config"); string(data) != "precious" {
		t.Fatalf("the node has %q, %v", data, err)
	}
}

func TestTokensRiseThoughParentAndRootAreDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	var last int64
	for range 20 {
		p := claim(t, b, "job", 1)
		g := p.expect("granted").grant
		if g.Token <= last || g.SpareTokens != 4095 {
			t.Fatalf("got %+v after token %d", g, last)
		}
		last = g.Token + int64(g.SpareTokens)
		p.release()
		must(t, ignoreMissing(conn.Delete(s.root+"/job", -1)))
		must(t, conn.Delete(s.root, -1))
	}
}

func TestOneRejectedWriteDoesNotFailItsBatch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	s.makeNodes(conn, s.root)
	for i := range 90 {
		if perms := []int32{0, zk.PermAll, zk.PermRead}[i%3]; perms != 0 {
			_, err := conn.Create(fmt.Sprint(s.root, "/", i), nil, zk.FlagPersistent, zk.WorldACL(perms))
			must(t, err)
		}
	}
	var probes []*probe
	for i := range 90 {
		probes = append(probes, claim(t, b, fmt.Sprint(i), 1))
	}
	for i, p := range probes {
		if i%3 == 2 {
			wantError(t, p.expectError("failed", driver.ErrRefused).err, "ACL")
		} else {
			p.expect("granted")
		}
		p.release()
	}
}

func TestNoSessionGrowsTooLargeForTheServerToEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	var probes []*probe
	for i := range 120 {
		probes = append(probes, claim(t, b, fmt.Sprint(i, strings.Repeat("😀", 2040)), 1))
	}
	sizes := map[int64]int{}
	for _, p := range probes {
		p.expect("granted")
		_, stat, err := conn.Get(p.path())
		must(t, err)
		if sizes[stat.EphemeralOwner] += 4 + len(p.path()); sizes[stat.EphemeralOwner] > 1_000_000 {
			t.Fatalf("the sessions have %v bytes of paths", sizes)
		}
	}
	late := wait(t, b, probes[0].Lock, 1)
	for _, p := range probes {
		p.release()
	}
	late.expect("granted")
	late.release()
	eventually.True(t, "the extra sessions end", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.sessions) == 1
	})
}

func TestSpentSequenceNumbersFailClosedAndStartAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(func(c *config) { c.sequenceLimit = 2 }), s.client()
	first, second, third := hold(t, b, "hot", 1), wait(t, b, "hot", 1), claim(t, b, "hot", 1)
	third.expectError("failed", errOverflow)
	first.release()
	second.expect("granted")
	second.release()
	eventually.True(t, "the parent is deleted", func() bool { return b.entries() == 0 })
	hold(t, b, "hot", 1)

	s.plant(conn, "wrapped", curatorID+"lock--2147483648", zk.FlagEphemeral)
	claim(t, b, "wrapped", 1).expectError("failed", errOverflow)
}
