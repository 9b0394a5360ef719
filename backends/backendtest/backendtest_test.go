package backendtest_test

import (
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// flawed is memlock, with each new ticket tampered with.
type flawed struct {
	*memlock.Backend
	tamper func(*driver.Ticket)
}

func (f flawed) Claim(t *driver.Ticket) {
	if t.State == nil {
		f.tamper(t)
	}
	f.Backend.Claim(t)
}

type sameToken struct{ driver.Listener }

func (l sameToken) Granted(driver.Grant) { l.Listener.Granted(driver.Grant{Token: 1}) }

type neverLost struct{ driver.Listener }

func (neverLost) Lost(error) {}

// slowToWake tells a waiter of its grant 2.5 s late.
type slowToWake struct {
	driver.Listener
	waited atomic.Bool
}

func (l *slowToWake) Waiting() {
	l.waited.Store(true)
	l.Listener.Waiting()
}

func (l *slowToWake) Granted(g driver.Grant) {
	if l.waited.Load() {
		time.AfterFunc(2500*time.Millisecond, func() { l.Listener.Granted(g) })
	} else {
		l.Listener.Granted(g)
	}
}

// flaws are, by the property that must catch it, a flaw and words of the complaint.
func flaws() map[string]flaw {
	admitTwo := func(t *driver.Ticket) { t.Limit = max(t.Limit, 2) }
	return map[string]flaw{
		"HeldLockIsBusyAndOthersAreNot":    {admitTwo, "want distlock: lock is busy"},
		"MixedModesKeepTheirLimits":        {admitTwo, "tolerates 1"},
		"OneHolderAtATimeWithRisingTokens": {func(t *driver.Ticket) { t.Listener = sameToken{t.Listener} }, "token 1 follows 1"},
		"OddNamesAreDistinctLocks":         {func(t *driver.Ticket) { t.Lock = strings.ToValidUTF8(t.Lock, "?") }, "lock is busy"},
		"CloseEndsHoldersAndWaiters":       {func(t *driver.Ticket) { t.Listener = neverLost{t.Listener} }, "want distlock: lock was lost"},
		"WaitForeverEndsWithItsContext":    {func(t *driver.Ticket) { t.Listener = &slowToWake{Listener: t.Listener} }, "where 0s is promised"},
		"QueueFollowsTheRule": {func(t *driver.Ticket) {
			if t.Limit == 3 {
				t.Limit = 4
			}
		}, "should be waiting"},
	}
}

type flaw struct {
	tamper    func(*driver.Ticket)
	complaint string
}

// A failing subtest fails its parent, so each runs in a process of its own.
func TestSuiteCatchesFlaws(t *testing.T) {
	if property := os.Getenv("BACKENDTEST_FLAW"); property != "" {
		backendtest.Run(t, backendtest.Harness{InProcess: true, NewStore: func(*testing.T) backendtest.Store {
			backend := flawed{memlock.New(), flaws()[property].tamper}
			return backendtest.Store{Open: func(time.Duration) (driver.Backend, error) { return backend, nil }}
		}})
		return
	}
	for property, flaw := range flaws() {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$/^"+property+"$")
		child.Env = append(os.Environ(), "BACKENDTEST_FLAW="+property, "DISTLOCK_SEED=1")
		t.Run(property, func(t *testing.T) {
			t.Parallel()
			output, _ := child.CombinedOutput()
			if !strings.Contains(string(output), "--- FAIL: "+t.Name()) || !strings.Contains(string(output), flaw.complaint) {
				t.Errorf("want a failure with %q, got:\n%s", flaw.complaint, output)
			}
		})
	}
}
