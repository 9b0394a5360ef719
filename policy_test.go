package distlock

import (
	"testing"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

func TestRunsShrinkAtAMissAndGrowBackSlowly(t *testing.T) {
	for _, c := range []struct {
		size int
		runs string // + for one that got all of its locks, - for a miss
		want int
	}{
		{128, "", 128}, {129, "", 32}, {1024, "+", 1024},
		{1024, "+-", 512}, {1024, "-", 16}, {1024, "-++", 64}, {8, "-----", 2},
	} {
		width := firstWidth(c.size)
		for _, run := range c.runs {
			width = width.next(run == '-')
		}
		if width.locks != c.want {
			t.Errorf("%+v: got %d", c, width.locks)
		}
	}
}

func TestOvertimeGrowsWithTheStoresDelayUpToItsLimit(t *testing.T) {
	const ms = time.Millisecond
	for elapsed, want := range map[time.Duration]time.Duration{0: 200 * ms, 50 * ms: 350 * ms, time.Second: 500 * ms} {
		if got := overtimeAfter(elapsed); got != want {
			t.Errorf("after %v: got %v, want %v", elapsed, got, want)
		}
	}
}

func TestGateAdmitsNoMoreThanTheOuterLockCovers(t *testing.T) {
	const shared = driver.Unlimited
	for _, c := range []struct{ held, asked, want int32 }{
		{1, 1, 1}, {1, 3, 3}, {1, shared, shared},
		{3, 3, 1}, {3, 5, 1}, {3, shared, shared},
		{shared, shared, shared},
	} {
		if got := gateLimit(c.held, c.asked); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
