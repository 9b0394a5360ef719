package distlock

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/callsite"
	"github.com/distlock/distlock/internal/queue"
)

// Forever is the Wait that leaves the length of the wait to the caller's context.
const Forever time.Duration = math.MaxInt64

// Option sets how one call, or every call of one guard, takes its lock. Of two
// Options of the same kind, the later counts.
type Option struct {
	kind  optionKind
	value int64
}

type optionKind uint8

const (
	_ optionKind = iota
	waitOption
	fairOption
	sharedOption
	maxHoldersOption
	leaseOption
	holdAtLeastOption
	ttlOption
	maxBatchOption
	onceOption
	siteOption
	leaderOption
)

// Wait bounds how long a call waits for its lock, by default 3 s or DefaultWait. Zero
// makes one attempt. It has no bearing on how long the lock is held.
func Wait(d time.Duration) Option { return Option{waitOption, int64(d)} }

// Fair serves callers in strict order of arrival across processes. Without it
// nobody starves either, but processes take turns of about 10 ms, which is many
// times faster on a hot key.
func Fair() Option { return Option{kind: fairOption} }

// Shared takes a read lock: shared holders run together, and exclude all others.
// It applies to the keys that have no mode of their own; see Key.Shared.
func Shared() Option { return Option{kind: sharedOption} }

// MaxHolders makes the lock a semaphore that up to n callers hold at once. It
// applies to the keys that have no mode of their own; see Key.MaxHolders.
func MaxHolders(n int) Option { return Option{maxHoldersOption, int64(n)} }

// Lease gives the lock up after d, even if the function is still running. Its
// context ends first, and the call returns ErrLost.
func Lease(d time.Duration) Option { return Option{leaseOption, int64(d)} }

// HoldAtLeast keeps others out until d after the function began, though the call
// returns as soon as the function does. It does so after a failure too; to keep
// a success from being repeated, see Once.
func HoldAtLeast(d time.Duration) Option { return Option{holdAtLeastOption, int64(d)} }

// TTL shortens the lease that is renewed while the lock is held, and so the time for
// which its holder's death blocks others. It is at least 1 s, and never lengthens
// the Backend's own. A store that cannot honour it fails the call with ErrInvalidOption.
func TTL(d time.Duration) Option { return Option{ttlOption, int64(d)} }

// MaxBatch limits how many callers of WrapBatch enter together, by default 256.
// Other calls refuse it.
func MaxBatch(n int) Option { return Option{maxBatchOption, int64(n)} }

// CheckOptions returns the ErrInvalidOption that a call with opts would. An
// adapter uses it to fail when it is wired, not at its first request.
func CheckOptions(opts ...Option) error {
	_, err := resolve(0, opts)
	return err
}

// settings are a call's Options, checked.
type settings struct {
	wait, lease, holdAtLeast time.Duration
	ttl                      time.Duration
	limit                    int32
	site                     callsite.Site
	fair, leads              bool
	once                     time.Duration
}

func resolve(defaultWait time.Duration, opts []Option) (settings, error) {
	s := settings{wait: defaultWait, limit: 1}
	var shared, semaphore bool
	for _, o := range opts {
		var err error
		switch d := time.Duration(o.value); o.kind {
		case waitOption:
			s.wait, err = d, checkWait("Wait", d)
		case fairOption:
			s.fair = true
		case sharedOption:
			s.limit, shared = driver.Unlimited, true
		case maxHoldersOption:
			s.limit, semaphore, err = int32(o.value), true, checkMaxHolders(o.value)
		case leaseOption:
			s.lease, err = d, checkHold("Lease", d)
		case holdAtLeastOption:
			s.holdAtLeast, err = d, checkHold("HoldAtLeast", d)
		case ttlOption:
			s.ttl, err = d, checkTTL(d)
		case maxBatchOption:
			err = invalidOption("MaxBatch is for WrapBatch alone")
		case onceOption:
			s.once, err = d, checkHold("Once", d)
		case siteOption:
			s.site = o.site()
		case leaderOption:
			s.leads = true
		}
		if err != nil {
			return s, err
		}
	}
	switch {
	case shared && semaphore:
		return s, invalidOption("Shared admits any number of holders, so it cannot go with MaxHolders")
	case s.once > 0 && s.limit != 1:
		return s, invalidOption("Once needs an exclusive key, so it cannot go with Shared or MaxHolders")
	case s.lease > 0 && s.holdAtLeast > s.lease:
		return s, invalidOption("HoldAtLeast(%v) is longer than Lease(%v)", s.holdAtLeast, s.lease)
	}
	return s, nil
}

// longest is the longest hold, and a longer wait counts as Forever. That keeps a
// deadline, which is a duration added to the clock, from overflowing.
const longest = 100 * 365 * 24 * time.Hour

func checkWait(option string, d time.Duration) error {
	switch {
	case d < 0:
		return invalidOption("%s(%v) is negative", option, d)
	case 0 < d && d < time.Millisecond:
		return invalidOption("%s(%v) is under 1ms: a Duration counts nanoseconds, so multiply by a unit such as time.Millisecond", option, d)
	}
	return nil
}

func checkHold(option string, d time.Duration) error {
	if d == 0 || d > longest {
		return invalidOption("%s(%v) must be from 1ms to 100 years", option, d)
	}
	return checkWait(option, d)
}

// minTTL leaves a holder time to renew on a busy machine.
const minTTL = time.Second

func checkTTL(d time.Duration) error {
	if d < minTTL {
		return invalidOption("TTL(%v) is under %v: a Duration counts nanoseconds, so multiply by a unit such as time.Second", d, minTTL)
	}
	return nil
}

// checkStore refuses a TTL that b would ignore.
func (s settings) checkStore(b Backend) error {
	if s.ttl == 0 {
		return nil
	}
	if traits := driver.TraitsOf(b); traits.Sessions && (traits.Lease == 0 || s.ttl < traits.Lease) {
		return fmt.Errorf("%w: TTL(%v): this store's locks all live as long as their Backend's session, so set ttl= in its URL instead: %w",
			ErrInvalidOption, s.ttl, errors.ErrUnsupported)
	}
	return nil
}

// hasOption reports whether opts has an Option of this kind.
func hasOption(opts []Option, kind optionKind) bool {
	return slices.ContainsFunc(opts, func(o Option) bool { return o.kind == kind })
}

func checkMaxHolders(n int64) error {
	if n < 1 || n >= driver.Unlimited {
		return invalidOption("MaxHolders(%d) must be from 1 to %d", n, driver.Unlimited-1)
	}
	return nil
}

func invalidOption(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidOption, fmt.Sprintf(format, args...))
}

func (s settings) mode(limit int32) queue.Mode {
	mode := queue.Mode{Limit: limit, Fair: s.fair, MinHold: s.holdAtLeast}
	if s.lease > 0 {
		// A timer ends the hold on time. The store's lease only frees the lock of
		// a holder that died, and whole seconds let similar callers share turns.
		mode.MaxLease = (s.lease + time.Second - 1).Truncate(time.Second)
	}
	if s.ttl > 0 && (s.lease == 0 || s.ttl < mode.MaxLease) {
		mode.MaxLease = s.ttl
	}
	return mode
}
