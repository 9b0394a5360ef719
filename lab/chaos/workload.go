package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
)

// lockID is one of the few locks that all workers fight over.
type lockID uint8

const (
	accounts  = 3
	longLocks = 6

	hotLock      lockID = 0
	catalogLock  lockID = 1 // readers and writers
	poolLock     lockID = 2 // a semaphore
	firstAccount lockID = 3 // taken in sets
	// The locks above are held so briefly that any gap is a pause in service. They
	// fall on all three masters of a Cluster.
	briefLocks = firstAccount + accounts
	leasedLock = briefLocks
	cronLock   = leasedLock + 1
	relayLock  = cronLock + 1
	onceLock   = relayLock + 1
	firstLong  = onceLock + 1 // held across faults
	lockCount  = firstLong + longLocks
)

func (l lockID) String() string { return fmt.Sprint("chaos-", uint8(l)) }

func (l lockID) key() distlock.Key { return distlock.Name(l.String()) }

// style is a way of taking a lock.
type style uint8

const (
	exclusive style = iota
	fair
	shared
	semaphore
	set
	leased
	holdAtLeast
	reentrant
	batched // this style and later ones are for newerCallers
	once
	styles
)

const (
	permits     = 3
	leaseLength = 150 * time.Millisecond
	minimumHold = 100 * time.Millisecond
)

func (s style) String() string {
	return [...]string{"exclusive", "Fair", "Shared", "MaxHolders", "set", "Lease", "HoldAtLeast", "re-entry", "WrapBatch", "Once"}[s]
}

func (s style) limit() driver.Mode {
	switch s {
	case shared:
		return driver.Unlimited
	case semaphore:
		return permits
	default:
		return 1
	}
}

// caller is one goroutine of a worker. Each keeps to its own locks, so that those
// stuck behind a slow one do not take the load off the others.
type caller struct {
	plan  func(*rand.Rand) plan
	burst int // how many calls it makes on each beat
}

func allCallers(ttl time.Duration) []caller {
	planLong := func(rng *rand.Rand) plan {
		// The longer holds span faults, and the shorter see to it that grants fall within them.
		return plan{
			style: pick(rng, exclusive, exclusive, fair, shared),
			locks: []lockID{pickLong(rng)},
			wait:  ttl,
			hold:  between(rng, 0, pick(rng, ttl/10, ttl*3/2)),
		}
	}
	return slices.Concat(
		slices.Repeat([]caller{{planHot, 4}}, 8),
		slices.Repeat([]caller{{planCatalog, 1}, {planPool, 1}}, 2),
		slices.Repeat([]caller{{planLong, 1}}, longLocks/2),
		[]caller{{planProbe, 3}, {planRelay, 1}, {planFair, 1}, {planTransfer, 1}, {planTimed, 1}, {planBesideOnce, 1}},
	)
}

func briefPlan(rng *rand.Rand, s style, hold time.Duration, locks ...lockID) plan {
	p := plan{style: s, locks: locks, hold: hold, wait: 3 * time.Second, panics: rng.IntN(50) == 0}
	switch rng.IntN(20) {
	case 0:
		p.wait = 0
	case 1:
		p.wait = between(rng, time.Millisecond, 100*time.Millisecond)
	case 2:
		p.cancelAfter = between(rng, time.Microsecond, 10*time.Millisecond)
	}
	return p
}

func planHot(rng *rand.Rand) plan {
	return briefPlan(rng, mostly(rng, 10, exclusive, reentrant), 0, hotLock)
}

// planProbe tries a long lock without waiting, so that one which the store has
// forgotten is taken again before its holder can find out.
func planProbe(rng *rand.Rand) plan { return plan{locks: []lockID{pickLong(rng)}} }

func pickLong(rng *rand.Rand) lockID { return firstLong + lockID(rng.IntN(longLocks)) }

// planRelay keeps a lock that is nearly always held, and by a recent grant: the
// kind that a failover forgets.
func planRelay(rng *rand.Rand) plan {
	return briefPlan(rng, exclusive, 100*time.Millisecond, relayLock)
}

// planBesideOnce takes the lock of callers with Once, and must leave their record alone.
func planBesideOnce(rng *rand.Rand) plan { return briefPlan(rng, exclusive, 0, onceLock) }

func planFair(rng *rand.Rand) plan { return briefPlan(rng, fair, 0, hotLock) }

func planCatalog(rng *rand.Rand) plan {
	return briefPlan(rng, mostly(rng, 5, shared, exclusive), time.Millisecond, catalogLock)
}

func planPool(rng *rand.Rand) plan {
	return briefPlan(rng, mostly(rng, 8, semaphore, exclusive), 5*time.Millisecond, poolLock)
}

func planTransfer(rng *rand.Rand) plan {
	p := briefPlan(rng, set, 10*time.Millisecond) // long enough for the workers' sets to meet
	p.wait *= 5                                   // it queues for one lock after another, and a loaded machine must not look like starvation
	for _, i := range rng.Perm(accounts)[:2+rng.IntN(2)] {
		p.locks = append(p.locks, firstAccount+lockID(i))
	}
	return p
}

func planTimed(rng *rand.Rand) plan {
	if rng.IntN(2) == 0 {
		return briefPlan(rng, leased, mostly(rng, 8, 0, leaseLength*4/3), leasedLock)
	}
	p := briefPlan(rng, holdAtLeast, 0, cronLock)
	p.wait = 0
	return p
}
