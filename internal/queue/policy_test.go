package queue

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

const ms = time.Millisecond

func TestTurnFollowsTheRoundTripWithinItsBounds(t *testing.T) {
	for _, c := range []struct{ previous, roundTrip, want time.Duration }{
		{0, time.Second, 10 * ms},
		{40 * ms, ms / 10, 10 * ms},
		{40 * ms, ms, 32 * ms},
		{40 * ms, time.Second, 50 * ms},
		{240 * ms, time.Second, 250 * ms},
	} {
		if got := nextTurn(c.previous, c.roundTrip); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestLeaseIsRenewedEarlyAndGivenUpBeforeItEnds(t *testing.T) {
	lease := term{start: 1030 * ms, ttl: 6400 * ms}
	if loss, turnsEnd := lease.lossAt(), lease.turnsEndAt(); loss != 6790*ms || turnsEnd != 3590*ms {
		t.Errorf("it is lost at %v, and turns end at %v", loss, turnsEnd)
	}
	for _, c := range []struct {
		now, renewAt Moment
		tooOld       bool
	}{
		{1031 * ms, 2600 * ms, false},
		{2500 * ms, 2900 * ms, false},
		{5830 * ms, 6230 * ms, false},
		{5831 * ms, 6231 * ms, true},
	} {
		if renewAt, tooOld := lease.renewAt(c.now), lease.isTooOld(c.now); renewAt != c.renewAt || tooOld != c.tooOld {
			t.Errorf("%+v: got %v and %v", c, renewAt, tooOld)
		}
	}
	if (term{}).isTooOld(time.Hour) {
		t.Error("a lease that never ends is too old")
	}
}

func TestGroupWantsOnlyTicketsThatItCanUse(t *testing.T) {
	for _, c := range []struct {
		limit                  int32
		waiters, granted, want int
	}{
		{1, 0, 0, 0}, {1, 9, 0, 1}, {1, 9, 1, 0},
		{3, 2, 0, 2}, {3, 9, 1, 2}, {3, 9, 3, 0},
		{driver.Unlimited, 0, 0, 0}, {driver.Unlimited, 9, 5, 1},
	} {
		if got := ticketsWanted(c.limit, c.waiters, c.granted); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOverdueWaiterStaysOnlyIfAnAnswerCouldAdmitIt(t *testing.T) {
	for _, c := range []struct {
		limit                     int32
		overdue, unanswered, want int
	}{
		{1, 9, 0, 0}, {1, 9, 1, 1}, {3, 9, 2, 2}, {3, 1, 2, 1},
		{driver.Unlimited, 9, 0, 0}, {driver.Unlimited, 9, 1, 9},
	} {
		if got := overdueKept(c.limit, c.overdue, c.unanswered); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOnlyARecentAnswerShowsThatALockIsHeld(t *testing.T) {
	fault := errors.New("a fault")
	for _, c := range []struct {
		fault           error
		answeredAt, now Moment
		want            error
	}{
		{nil, 0, ms, errSilent},
		{nil, ms, 900 * ms, ErrHeld},
		{nil, ms, 901 * ms, errSilent},
		{fault, ms, 2 * ms, fault},
	} {
		if got := whyUnanswered(c.fault, c.answeredAt, c.now); !errors.Is(got, c.want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOnlyPassingFaultsAreRetried(t *testing.T) {
	for cause, want := range map[error]bool{driver.ErrRefused: true, driver.ErrClosed: true, errors.ErrUnsupported: true, driver.ErrGone: false, errLateGrant: false} {
		if got := isLasting(fmt.Errorf("claim: %w", cause)); got != want {
			t.Errorf("%v: got %v", cause, got)
		}
	}
}
