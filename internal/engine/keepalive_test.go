package engine_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// quietPeriod is how often KeepAlive is asked about a quiet lock.
const quietPeriod = time.Second

// crowd is a store in which every ticket waits, and which notes what is asked about each lock.
type crowd struct {
	echo
	e *engine.Engine

	mu         sync.Mutex
	heartbeats map[string]int
	keptAt     map[string]time.Time
	longestGap time.Duration // between two signs of life on one lock
	restless   string
	down       bool          // heartbeats fail
	takes      time.Duration // each call of KeepAlive
	deaf       bool
	grants     bool // the exception: claims are granted
	tickets    []*driver.Ticket
}

func withCrowd(t *testing.T, locks int, test func(*crowd)) {
	t.Helper()
	withCrowdOnLease(t, lease, locks, test)
}

func withCrowdOnLease(t *testing.T, lease time.Duration, locks int, test func(*crowd)) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		c := &crowd{heartbeats: map[string]int{}, keptAt: map[string]time.Time{}}
		c.e = engine.New(c, engine.Config{
			Traits:    driver.Traits{Lease: lease},
			KeepAlive: c.keepAlive,
			HandsOver: func(string) bool { return true },
		})
		defer c.e.Close()
		for i := range locks {
			c.tickets = append(c.tickets, &driver.Ticket{Lock: strconv.Itoa(i), Limit: 1, Listener: c})
			c.e.Claim(c.tickets[i])
		}
		time.Sleep(heartbeat / 8) // so that the test never acts at the moment of a beat
		test(c)
	})
}

func (c *crowd) Waiting()     {}
func (c *crowd) Failed(error) {}

func (c *crowd) Deaf() (deaf bool) {
	c.with(func() { deaf = c.deaf })
	return deaf
}

func (c *crowd) Send(op *engine.Op) {
	if !op.Verb.Claims() {
		c.echo.Send(op)
		return
	}
	result := reply(engine.Waiting)
	c.with(func() {
		if op.Verb == engine.Heartbeat {
			c.heartbeats[op.Lock]++
		}
		switch {
		case c.down:
			result = noReply()
		case c.grants:
			result = reply(engine.Granted)
		default:
			c.noteLife(op.Lock)
		}
	})
	op.Answer(result)
}

func (c *crowd) keepAlive(ctx context.Context, oldest []engine.Ticket, quiet []bool) {
	var takes time.Duration
	c.with(func() { takes = c.takes })
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return
	}
	c.with(func() {
		for i, t := range oldest {
			c.noteLife(t.Lock)
			quiet[i] = t.Lock != c.restless
		}
	})
}

func (c *crowd) noteLife(lock string) {
	if last, ok := c.keptAt[lock]; ok {
		c.longestGap = max(c.longestGap, time.Since(last))
	}
	c.keptAt[lock] = time.Now()
}

func (c *crowd) with(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// heartbeatsIn returns how many each lock gets in the next beats.
func (c *crowd) heartbeatsIn(beats int) (counts map[string]int) {
	c.with(func() { clear(c.heartbeats) })
	time.Sleep(time.Duration(beats) * heartbeat)
	c.with(func() { counts, c.heartbeats = c.heartbeats, map[string]int{} })
	return counts
}

// settle waits until the next hundred beats have no check of a quiet lock in them.
func (c *crowd) settle() { time.Sleep(300 * quietPeriod) }

func TestFewLocksGetAHeartbeatEach(t *testing.T) {
	withCrowd(t, 128, func(c *crowd) {
		if got := c.heartbeatsIn(10); len(got) != 128 || got["0"] != 10 {
			t.Errorf("got %v", got)
		}
	})
}

func TestQuietLocksStayAliveOnEverRarerHeartbeats(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		const newest = "199"
		// One comes before the first KeepAlive, and then one after the 1st, 4th, 16th and 64th.
		if got := c.heartbeatsIn(200)[newest]; got != 5 || c.longestGap > quietPeriod {
			t.Errorf("%d heartbeats, and signs of life were up to %v apart", got, c.longestGap)
		}
		c.e.Recheck()
		if got := c.heartbeatsIn(15)[newest]; got != 2 {
			t.Errorf("%d heartbeats after a Recheck", got)
		}
	})
}

func TestQuietLockRestsNoLongerThanALeaseAllows(t *testing.T) {
	for lease, want := range map[time.Duration]time.Duration{100 * time.Millisecond: quietPeriod / 2, time.Hour: quietPeriod} {
		withCrowdOnLease(t, lease, 200, func(c *crowd) {
			if c.heartbeatsIn(20); c.longestGap != want {
				t.Errorf("with a lease of %v, signs of life were up to %v apart, want %v", lease, c.longestGap, want)
			}
		})
	}
}

func TestLockThatIsNotQuietGetsEveryHeartbeat(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		c.settle()
		c.with(func() { c.restless = "7" })
		if got := c.heartbeatsIn(10); len(got) != 1 || got["7"] < 10 {
			t.Errorf("got %v", got)
		}
	})
}

func TestLockIsNotQuietAgainUntilAHeartbeatIsAnswered(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		c.settle()
		c.with(func() { c.restless, c.down = "7", true })
		c.heartbeatsIn(3)
		c.with(func() { c.restless = "" })
		c.heartbeatsIn(3)
		if got := c.heartbeatsIn(3); got["7"] == 0 {
			t.Error("it was not asked about again")
		}
		c.with(func() { c.down = false })
		c.heartbeatsIn(3)
		if got := c.heartbeatsIn(10); len(got) > 0 {
			t.Errorf("got %v", got)
		}
	})
}

func TestHeartbeatsTakeOverFromAKeepAliveThatHangs(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		c.settle()
		c.with(func() { c.takes = time.Hour })
		if got := c.heartbeatsIn(20); len(got) != 200 || c.longestGap >= engine.Liveness {
			t.Errorf("%d locks got heartbeats, and signs of life were up to %v apart", len(got), c.longestGap)
		}
	})
}

func TestHeartbeatsTakeOverOnceFewLocksAreAwaited(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		c.settle()
		for _, ticket := range c.tickets[100:] {
			c.e.Release(ticket, 0)
		}
		if got := c.heartbeatsIn(20); len(got) != 100 || c.longestGap >= engine.Liveness {
			t.Errorf("%d locks got heartbeats, and signs of life were up to %v apart", len(got), c.longestGap)
		}
	})
}

func TestQuietLocksArePolledWhileNoWakeUpCanArrive(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		c.with(func() { c.deaf = true })
		c.heartbeatsIn(5)
		c.with(func() { c.longestGap = 0 })
		c.heartbeatsIn(10)
		c.with(func() { // a poll is due at this very moment
			if c.longestGap != 50*time.Millisecond {
				t.Errorf("locks were asked about up to %v apart", c.longestGap)
			}
		})
	})
}

func TestQuietLockIsAskedAboutAfterAHandOverWithNoReply(t *testing.T) {
	withCrowd(t, 200, func(c *crowd) {
		holder := &driver.Ticket{Lock: "7", Limit: 1, Listener: c}
		c.with(func() { c.grants = true })
		c.e.Claim(holder)
		c.with(func() { c.grants = false })
		c.settle()
		c.with(func() { c.down = true })
		c.e.Release(holder, 0)
		c.with(func() { c.down = false })
		if got := c.heartbeatsIn(2); len(got) != 1 || got["7"] == 0 {
			t.Errorf("got %v", got)
		}
	})
}

func TestSlowKeepAliveDoesNotSetOffHeartbeatsForAll(t *testing.T) {
	withCrowd(t, 8000, func(c *crowd) {
		c.with(func() { c.takes = heartbeat / 2 }) // so all locks together take longer than a period
		c.heartbeatsIn(5)
		total := 0
		for _, n := range c.heartbeatsIn(20) {
			total += n
		}
		if total > 20*128 || c.longestGap >= engine.Liveness {
			t.Errorf("%d heartbeats, and signs of life were up to %v apart", total, c.longestGap)
		}
	})
}

func TestLapseOfAllLocksIsMadeUpForALittleAtATime(t *testing.T) {
	const locks = 8000
	withCrowd(t, locks, func(c *crowd) {
		c.heartbeatsIn(5)
		c.with(func() { c.takes, c.down = time.Second, true })
		c.heartbeatsIn(20)
		c.with(func() { c.takes, c.down = 0, false })
		asked := map[string]bool{}
		for range 20 {
			got := c.heartbeatsIn(1)
			if len(got) > 2*2048+128 {
				t.Errorf("%d locks got a heartbeat in one beat", len(got))
			}
			for lock := range got {
				asked[lock] = true
			}
		}
		if len(asked) != locks {
			t.Errorf("only %d locks were asked about", len(asked))
		}
	})
}
