package redislock

import (
	"testing"
	"time"
)

func TestWitnessPutsGrantsOffOnlyAsLongAsNeeded(t *testing.T) {
	const lease, second = 30 * time.Second, serverTime(1e6)
	const now = 5000 * second
	steady := sample{time: now, runID: "A", startedBy: now - 1000*second, replID: "history", evicted: 7}
	stored := witness{Created: now - 900*second, Stamped: now - 900*second, RunID: "A", Evicted: 7, Acks: 1}
	earlier := steady
	earlier.time -= second

	newcomer := func(e *evidence) { e.last = nil }
	lone := func(e *evidence) { e.last, e.alone = nil, true }
	flushed := func(e *evidence) { e.stored = nil }
	restarted := func(e *evidence) { e.sample.runID, e.sample.startedBy = "B", now-second }
	promoted := func(e *evidence) { e.sample.runID, e.sample.formerReplID, e.sample.formerOffset = "B", "history", 100 }
	evicting := func(policy eviction) func(*evidence) {
		return func(e *evidence) { e.sample.eviction, e.sample.evicted = policy, 8 }
	}
	sparedSince := func(at serverTime) func(*evidence) {
		return func(e *evidence) { e.stored.SparedFrom, e.last.witness.SparedFrom = at, at }
	}
	type changes []func(*evidence)

	for name, c := range map[string]struct {
		changes changes
		pause   time.Duration
		acks    int
	}{
		"nothing has changed":                {nil, 0, 1},
		"a newcomer finds all as it should":  {changes{newcomer}, 0, 1},
		"a first use":                        {changes{lone, flushed}, 0, 0},
		"a first use of a new server":        {changes{lone, flushed, restarted}, settleTime - time.Second, 0},
		"a newcomer after a flush":           {changes{newcomer, flushed}, settleTime, 0},
		"a newcomer after a restart":         {changes{lone, restarted}, settleTime, 0},
		"a newcomer after a promotion":       {changes{newcomer, promoted}, settleTime, 0},
		"a newcomer after an eviction":       {changes{newcomer, evicting(evictsAnything)}, settleTime, 1},
		"a flush":                            {changes{flushed}, lease, 1},
		"an empty restart":                   {changes{flushed, restarted}, lease, 0},
		"a restart from a snapshot":          {changes{restarted}, lease, 0},
		"a promotion":                        {changes{promoted}, 0, 0},
		"a promotion and a flush":            {changes{promoted, flushed}, lease, 0},
		"a stale replica's promotion":        {changes{promoted, func(e *evidence) { e.sample.formerOffset = 99 }}, lease, 0},
		"an uncounted replica's promotion":   {changes{promoted, func(e *evidence) { e.last.heirNeeds = noHeir }}, lease, 0},
		"an eviction of any key":             {changes{evicting(evictsAnything)}, lease, 1},
		"an eviction that spares locks":      {changes{sparedSince(now - 9*second), evicting(evictsVolatile)}, 0, 1},
		"an eviction before locks are moved": {changes{sparedSince(now + second), evicting(evictsVolatile)}, lease, 1},
		"an eviction under a new policy":     {changes{sparedSince(now - 9*second), evicting(evictsAnything)}, lease, 1},
		"statistics that were reset":         {changes{func(e *evidence) { e.sample.evicted = 0 }}, 0, 1},
		"a first replica's new history":      {changes{func(e *evidence) { e.sample.replID = "new" }}, 0, 1},
		"a flush that a newcomer met first": {changes{func(e *evidence) {
			e.stored.Created, e.stored.Stamped, e.stored.Acks = now-second/2, now-second/2, 0
		}}, lease - time.Second/2, 1},
		"a flush long ago, during a pause": {changes{func(e *evidence) {
			e.last.sample.time, e.stored.Created, e.stored.Stamped = now-500*second, now-400*second, now-400*second
		}}, 0, 1},
		"another server with its own witness": {changes{func(e *evidence) {
			e.sample.runID, e.stored.RunID, e.stored.Created = "B", "B", 1
		}}, lease, 1},
		"a witness whose slot has moved": {changes{flushed, func(e *evidence) { *e = e.afterMove() }}, 0, 1},
	} {
		e := evidence{sample: steady, stored: new(stored), last: &memory{earlier, stored, 100}, lease: lease, canSpare: true}
		for _, change := range c.changes {
			change(&e)
		}
		w := e.judge()
		if pause := max(w.GrantsFrom.sub(now), 0); pause != c.pause || w.Acks != c.acks || w.RunID != e.sample.runID {
			t.Errorf("%s: got a pause of %v and %+v, want %v and %d acks", name, pause, w, c.pause, c.acks)
		}

		// Whoever looks next finds nothing more to do.
		e.stored, e.last = &w, &memory{e.sample, w, noHeir}
		e.sample.time += second
		if again := e.judge(); again.String() != w.String() {
			t.Errorf("%s: a second look changed %v to %v", name, w, again)
		}
	}
}

func TestEvictedWitnessIsNotTakenForAFlush(t *testing.T) {
	last := &memory{sample: sample{time: 1e6, eviction: evictsAnything}, witness: witness{Created: 1}}
	e := evidence{sample: sample{time: 2e6, eviction: evictsAnything, evicted: 1}, last: last, lease: time.Minute}
	if w := e.judge(); w.Cause != causeEvicted {
		t.Errorf("the cause is %q", w.Cause)
	}
}

func TestWitnessIsStoredAsDocumented(t *testing.T) {
	const text = `{"created":1,"run_id":"r","evicted":2,"stamped":3,"grants_from":4,"cause":"flushed","spared_from":5,"acks":1,"replicas":["h:1"]}`
	if w, err := parseWitness(text); err != nil || w.String() != text {
		t.Errorf("got %v, %v", w, err)
	}
	for _, foreign := range []string{"data", "null", "{}", "42"} {
		if _, err := parseWitness(foreign); !isRefusal(err) {
			t.Errorf("%q gave %v", foreign, err)
		}
	}
}
