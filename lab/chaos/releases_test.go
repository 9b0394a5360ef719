//go:build compat

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// releases are the commits beside which today's tree must be able to run.
func releases() []string {
	return []string{
		"e3345ec",
	}
}

// handOvers is how often each busy lock must pass from one release to the other.
const handOvers = 5

// TestReleasesExcludeEachOther is a rolling deploy and its roll-back, under the
// chaos workload and its checker: every mode, with tokens that rise.
func TestReleasesExcludeEachOther(t *testing.T) {
	for _, release := range releases() {
		old := buildWorker(t, release)
		runAtOnce(t, []string{"redis", "sentinel", "cluster", "zookeeper"}, func(t *testing.T, topology string) {
			s := settingsFor(t, "-pace=100ms", "-seed=1", "-topologies="+topology)
			today, dir := s.program, t.TempDir()
			s.program = old
			h, err := runTrial(s, s.topologies[0], dir, func(tr *trial) error {
				return errors.Join(tr.deploy(0, today), tr.deploy(1, today), tr.deploy(0, old))
			})
			skipIfNotInstalled(t, err)
			if err := verdict(h, err, dir); err != nil {
				t.Fatalf("beside %s: %v", release, err)
			}
			t.Logf("%d sections beside %s", summarize(h).total.sections, release)
		})
	}
}

// deploy kills one worker, starts another program in its place, and waits until
// that has really contended with the other release.
func (t *trial) deploy(place int, program string) error {
	s := t.seats[place]
	s.program = program
	err := t.undergo(fault{name: "deploy", inflict: func(t *trial, _ *rand.Rand) error { return t.replace(s) }}, nil)
	if err != nil {
		return err
	}
	return poll(patience, func() error { return t.tookTurns(s) })
}

// tookTurns checks that s has held a lock in every style that all releases have, and
// has taken every busy lock over from a worker of another release, and handed it back.
func (t *trial) tookTurns(s *seat) error {
	isRival := func(worker int32) bool {
		return slices.ContainsFunc(t.seats, func(other *seat) bool { return other.ID == worker && other.program != s.program })
	}
	for style := range batched {
		if !slices.ContainsFunc(s.journal.written(), func(r record) bool { return r.style == style && r.wasLive() }) {
			return fmt.Errorf("worker %d held no lock as %v", s.ID, style)
		}
	}
	history := t.soFar()
	areRivals := func(a, b int32) bool { return a == s.ID && isRival(b) || b == s.ID && isRival(a) }
	if !recordOutlastedARival(history, areRivals) {
		return fmt.Errorf("no record of Once has yet outlasted a call by the other release, with worker %d", s.ID)
	}
	byLock := history.holders(false)
	for lock, holders := range byLock[:briefLocks] {
		var taken, given int
		for i := 1; i < len(holders); i++ {
			switch from, to := holders[i-1], holders[i]; {
			case to.asked > from.good: // it did not have to wait
			case to.worker == s.ID && isRival(from.worker):
				taken++
			case from.worker == s.ID && isRival(to.worker):
				given++
			}
		}
		if min(taken, given) < handOvers {
			return fmt.Errorf("worker %d took %v from the other release %d times, and gave it %d times", s.ID, lockID(lock), taken, given)
		}
	}
	return nil
}

// recordOutlastedARival reports whether, within one window, a call succeeded, the other
// release took and freed its lock, and a further call was then a duplicate.
func recordOutlastedARival(h *history, areRivals func(a, b int32) bool) bool {
	holders := h.holders(false)[onceLock]
	for i, success := range holders {
		if success.style != once || success.outcome != released {
			continue
		}
		end := success.good.add(onceWindow)
		for _, rival := range holders[i+1:] {
			if rival.entered < end && rival.outcome == released && slices.ContainsFunc(h.records, func(r record) bool {
				return r.outcome == duplicate && rival.ended < r.asked && r.ended < end && areRivals(rival.worker, r.worker)
			}) {
				return true
			}
		}
	}
	return false
}

// buildWorker compiles today's worker in a release's tree, so that both keep the
// same journal. Those files may therefore use only what every release has.
func buildWorker(t *testing.T, release string) (program string) {
	t.Helper()
	const build = `
		git -C ../.. archive --output="$TREE/release.tar" "$RELEASE"
		mkdir "$TREE/worker"
		cp call.go clock.go journal.go mapping.go plan.go random.go record.go register.go worker.go workload.go "$TREE/worker"
		cp testdata/release_main.go "$TREE/worker"
		cd "$TREE"
		tar -xf release.tar
		GOWORK=off go build -buildvcs=false -o worker/worker ./worker`
	tree := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", build)
	cmd.Env = append(os.Environ(), "TREE="+tree, "RELEASE="+release)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s, which takes the repository's full history: %v\n%s", release, err, out)
	}
	return filepath.Join(tree, "worker", "worker")
}
