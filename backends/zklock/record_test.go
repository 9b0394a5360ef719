package zklock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func claimAtLeast(t testing.TB, b *Backend, lock string, limit int32, least time.Duration) *probe {
	p := newProbe(t, b, lock, limit)
	p.MinHold = least
	b.Claim(&p.Ticket)
	return p
}

// keep takes a lock and releases it as HoldAtLeast does, and returns its token.
func keep(t testing.TB, b *Backend, lock string, limit int32, least time.Duration) int64 {
	t.Helper()
	p := claimAtLeast(t, b, lock, limit, least)
	token := p.expect("granted").grant.Token
	b.Release(&p.Ticket, least)
	p.expectError("released", nil)
	return token
}

func TestKeptLockOutlivesCloseUntilItIsBroken(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b, conn := s.open(), s.open(), s.client()
	token := keep(t, a, "a/job", 1, time.Hour)
	if nodes := children(t, conn, s.root+"/a%2Fjob"); len(nodes) != 1 || !nodes[0].isTicket() {
		t.Fatalf("older releases would find %v", nodes)
	}
	early := wait(t, b, "a/job", 1)
	must(t, a.Close())
	early.stillWaits()
	late := s.open()
	wait(t, late, "a/job", driver.Unlimited).release()

	status, err := late.Status(t.Context(), "a/job")
	must(t, err)
	want := driver.Holder{Process: driver.ThisProcess(), Mode: 1, Token: token, Kept: true, Since: status.Holders[0].Since}
	if !slices.Equal(status.Holders, []driver.Holder{want}) || status.Waiting != 1 {
		t.Errorf("Status gives %+v, want %+v and a waiter", status, want)
	}
	must(t, late.Break(t.Context(), "a/job"))
	early.expect("granted")
	if left := children(t, conn, s.root+"/%records"); len(left) > 0 {
		t.Errorf("Break left %v", left)
	}
}

func TestHoldAtLeastOutlivesAHolderThatDiesAtWork(t *testing.T) {
	t.Parallel()
	const least = 5 * time.Second
	s := newSite(t)
	a, link := s.openBehindProxy("2s")
	b, start := s.open(), time.Now()
	claimAtLeast(t, a, "job", 1, least).expect("granted")
	next := wait(t, b, "job", 1)
	link.Cut()
	next.expect("granted")
	if took := time.Since(start); took < least {
		t.Errorf("the next entered after %v", took)
	}
}

func TestHoldAtLeastOnAReenteredLockOutlivesClose(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.open(), s.open()
	holder, next := hold(t, a, "job", 1), wait(t, b, "job", 1)
	a.Release(&holder.Ticket, time.Hour) // its ticket had no MinHold
	holder.expectError("released", nil)
	must(t, a.Close())
	next.stillWaits()
}

func TestTicketThatDidNotRunLeavesNoRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.open(), s.open()
	holder := hold(t, b, "other", 1)
	claimAtLeast(t, a, "other", 1, time.Hour).expect("waiting")
	given := claimAtLeast(t, a, "part of a set", 1, time.Hour)
	given.expect("granted")
	given.release()
	must(t, a.Close())
	holder.release()
	hold(t, b, "other", 1)
	hold(t, b, "part of a set", 1)
}

// Its Release looks the same as that of a ticket whose function never began.
func TestJobThatCloseInterruptsStaysKept(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.open(), s.open()
	job := func(ctx context.Context) error {
		a.startClosing()
		<-ctx.Done()
		return nil
	}
	if err := distlock.New(a).Do(t.Context(), distlock.Name("job"), job, distlock.HoldAtLeast(time.Hour)); !errors.Is(err, distlock.ErrLost) {
		t.Fatalf("got %v", err)
	}
	must(t, a.Close())
	wait(t, b, "job", 1).stillWaits()
}

func TestRecordCountsAsOneHolderOfItsMode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dead, alive, b := s.open(), s.open(), s.open()
	keep(t, dead, "pool", 3, time.Hour)
	keep(t, alive, "pool", 3, time.Hour)
	keep(t, dead, "doc", driver.Unlimited, time.Hour)
	keep(t, dead, "crowd", 1, time.Hour)
	must(t, dead.Close())

	third, fourth := hold(t, b, "pool", 3), wait(t, b, "pool", 3)
	third.release()
	fourth.expect("granted")
	hold(t, b, "doc", driver.Unlimited).release()
	wait(t, b, "doc", 1)
	for range 2 * namesPerRequest {
		wait(t, b, "crowd", driver.Unlimited)
	}
}

func TestAnyBackendSweepsExpiredRecordsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, conn := s.open(), s.client()
	keep(t, a, "brief", 1, time.Second)
	keep(t, a, "long", 1, time.Hour)
	must(t, a.Close())
	b := s.open()
	b.mu.Lock()
	b.current.server.SetClock(time.Now().Add(2 * time.Hour).UnixMilli()) // as if our own clock were ahead
	b.mu.Unlock()
	eventually.True(t, "the expired record goes", func() bool { return len(children(t, conn, s.root+"/%records")) == 1 })
	// On a slow machine a has swept by itself, and b has yet to correct its clock.
	eventually.True(t, "the other is listed", func() bool {
		locks, err := b.List(t.Context(), "")
		return err == nil && slices.Equal(locks, []string{"long"})
	})
}

func TestHoldAtLeastIsRefusedIfItsRecordIs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, conn := s.open(), s.client()
	s.makeNodes(conn, s.root)
	_, err := conn.Create(s.root+"/%records", nil, zk.FlagPersistent, zk.WorldACL(zk.PermRead))
	must(t, err)
	wantError(t, claimAtLeast(t, b, "job", 1, time.Hour).expectError("failed", driver.ErrRefused).err, "HoldAtLeast")
	hold(t, b, "other", 1)
}

func TestRecordsCostOtherLocksNoRequest(t *testing.T) {
	t.Parallel()
	s := site{t, testserver.NewZooKeeper(t), "/shop"}
	b := s.open()
	keep(t, b, "nightly", 1, time.Hour)
	eventually.True(t, "the index has the record", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return !b.current.index.mayHave("other")
	})
	// Heartbeats and sweeps go by the clock, so only the cheapest of many tries shows the cost.
	leastRequests := func(do func(i int)) int {
		least := math.MaxInt
		for i := range 50 {
			before := s.counters()["Received:"]
			do(i)
			least = min(least, int(s.counters()["Received:"]-before))
		}
		return least
	}
	counting := leastRequests(func(int) {})
	// A call makes its node, reads it and deletes it.
	if requests := leastRequests(func(i int) { hold(t, b, fmt.Sprint(i), 1).release() }) - counting; requests > 3 {
		t.Errorf("a call took at least %d requests", requests)
	}
}

func TestCloseGivesAHolderTimeToStop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.open(), s.open()
	stuck, prompt := hold(t, a, "stuck", 1), hold(t, a, "prompt", 1)
	afterStuck, afterPrompt := wait(t, b, "stuck", 1), wait(t, b, "prompt", 1)
	closed, start := make(chan error, 1), time.Now()
	go func() { closed <- a.Close() }()
	stuck.expectError("lost", driver.ErrClosed)
	prompt.expectError("lost", driver.ErrClosed)
	a.Release(&prompt.Ticket, 0)
	afterPrompt.expect("granted")
	afterStuck.expect("granted")
	if took := time.Since(start); took < stopGrace {
		t.Errorf("the next entered %v after Close", took)
	}
	must(t, receive(t, "Close", closed))
}

func TestScheduledJobDoesNotRunAgainAfterARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, want := range []error{nil, distlock.ErrBusy, distlock.ErrBusy} {
		b := s.open()
		job := func(context.Context) error { return nil }
		err := distlock.New(b).Do(t.Context(), distlock.Name("job"), job, distlock.Wait(time.Second), distlock.HoldAtLeast(time.Minute))
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
		must(t, b.Close())
	}
}
