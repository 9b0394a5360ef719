package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

// guard is what keeps one fault from doing harm.
type guard struct {
	topology, fault string
	off             string   // the URL parameters that turn it off; none if there are none
	harm            property // what the checker must then find
}

func guards() []guard {
	const noGrace = "restart_grace=off"
	return []guard{
		{"redis", "flush", noGrace, exclusion},
		{"redis", "restart, and a new worker", noGrace, exclusion},
		{"cache", "eviction of any key", noGrace, exclusion},
		{"hosted", "eviction of keys with an expiry", noGrace, exclusion},
		{"hosted", "address moved", noGrace, exclusion},
		{"hosted", "replica resyncs slowly", "replicas=1", needlessPause},
		{topology: "hosted", fault: "replica joins slowly"},
	}
}

// try runs script on the guard's topology, and returns what happened.
func (g guard) try(t *testing.T, params string, script func(*trial, fault, *rand.Rand) error) *history {
	t.Helper()
	s := settingsFor(t, "-ttl=4s", "-pace=200ms", "-seed=1", "-topologies="+g.topology, "-params="+params)
	h, err := runTrial(s, s.topologies[0], t.TempDir(), func(tr *trial) error {
		i := slices.IndexFunc(tr.faults, func(f fault) bool { return f.name == g.fault })
		return script(tr, tr.faults[i], rand.New(rand.NewPCG(s.seed, 0)))
	})
	if skipIfNotInstalled(t, err); err != nil {
		t.Fatal(err)
	}
	return h
}

func (g guard) String() string { return g.fault }

// runAtOnce starts a subtest for each case, whatever -parallel is: they mostly wait.
func runAtOnce[Case any](t *testing.T, cases []Case, test func(*testing.T, Case)) {
	var subtests sync.WaitGroup
	for _, c := range cases {
		subtests.Go(func() { t.Run(fmt.Sprint(c), func(t *testing.T) { test(t, c) }) })
	}
	subtests.Wait()
}

// soFar returns the history of a trial that is still running.
func (t *trial) soFar() *history {
	h := t.history
	h.records = slices.Clone(h.records)
	for _, s := range t.seats {
		h.records = append(h.records, s.journal.written()...)
	}
	return &h
}

func (h *history) shows(p property) bool { return slices.Contains(broken(h), p) }

func TestEachFaultIsSafeByDefault(t *testing.T) {
	runAtOnce(t, guards(), func(t *testing.T, g guard) {
		if err := verdict(g.try(t, "", (*trial).undergo), nil, t.TempDir()); err != nil {
			t.Error(err)
		}
	})
}

func TestEachFaultIsCaughtWithoutItsGuard(t *testing.T) {
	switchable := slices.DeleteFunc(guards(), func(g guard) bool { return g.off == "" })
	runAtOnce(t, switchable, func(t *testing.T, g guard) {
		// Two holders take a race, which the first holder may win by learning of its loss.
		h := g.try(t, g.off, func(tr *trial, f fault, rng *rand.Rand) error {
			for end := time.Now().Add(patience); !tr.soFar().shows(g.harm) && time.Now().Before(end); {
				if err := tr.undergo(f, rng); err != nil {
					return err
				}
			}
			return nil
		})
		if !h.shows(g.harm) {
			t.Errorf("the checker did not find %q, only %v", g.harm, broken(h))
		}
	})
}

// With replicas=0 the old master grants alone, as soon as its replica is promoted.
func TestFailoverIsCaughtWithoutAcknowledgement(t *testing.T) {
	t.Parallel()
	h := guard{topology: "hosted", fault: "address moved"}.try(t, "replicas=0", func(tr *trial, _ fault, _ *rand.Rand) error {
		heir := tr.Topology.(*hosted).replica
		if err := replicaOf(heir, "NO", "ONE"); err != nil {
			return err
		}
		tr.seats[0].links[0].MoveTo(heir.Addr())
		if err := tr.replace(tr.seats[0]); err != nil {
			return err
		}
		return poll(patience, func() error {
			if !tr.soFar().shows(exclusion) {
				return errors.New("the checker has not seen two holders")
			}
			return nil
		})
	})
	if !h.shows(exclusion) {
		t.Errorf("the whole history shows only %v", broken(h))
	}
}
