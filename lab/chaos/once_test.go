package main

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

func TestCheckerJudgesOnce(t *testing.T) {
	ran := func(at int64, how outcome) record {
		return held(once, at, at+1, at, func(r *record) { r.outcome = how })
	}
	refused := func(at int64) record {
		return record{style: once, outcome: duplicate, asked: ms(at), ended: ms(at + 1)}
	}
	during := func(kind string) []incident { return []incident{{kind: kind, began: ms(5), settled: ms(8)}} }
	for name, tc := range map[string]struct {
		records   []record
		incidents []incident
		bad       bool
	}{
		"a failure, a success, a duplicate": {[]record{ran(1, panicked), ran(3, released), refused(10)}, nil, false},
		"again after the window":            {[]record{ran(1, released), ran(3003, released)}, nil, false},
		"again without Once":                {[]record{ran(1, released), held(exclusive, 10, 11, 10)}, nil, false},
		"again after a warning":             {[]record{ran(1, unrecorded), ran(10, released)}, nil, false},
		"again after a flush":               {[]record{ran(1, released), ran(10, released)}, during("flush"), false},
		"a duplicate of a killed call":      {[]record{ran(1, unfinished), refused(10)}, nil, false},
		"again":                             {[]record{ran(1, released), ran(10, panicked)}, nil, true},
		"again after a loss":                {[]record{ran(1, lost), ran(10, released)}, nil, true},
		"again after a failover":            {[]record{ran(1, released), ran(10, released)}, during("master killed"), true},
		"a duplicate of a failure":          {[]record{ran(1, panicked), refused(10)}, nil, true},
		"a duplicate of a later call":       {[]record{refused(1), ran(10, released)}, nil, true},
		"a duplicate after the window":      {[]record{ran(1, released), refused(5000)}, nil, true},
	} {
		if got := broken(&history{records: tc.records, incidents: tc.incidents}); slices.Contains(got, onlyOnce) != tc.bad {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

// misremembering is memlock, with each release's record tampered with.
type misremembering struct {
	*memlock.Backend
	window func(asked time.Duration) time.Duration
}

func (b misremembering) Release(t *driver.Ticket, keep time.Duration) {
	t.Remember = b.window(t.Remember)
	b.Backend.Release(t, keep)
}

func TestABrokenOnceIsCaught(t *testing.T) {
	for name, tc := range map[string]struct {
		window func(time.Duration) time.Duration
		want   []property
	}{
		"a sound one":           {func(asked time.Duration) time.Duration { return asked }, nil},
		"it drops records":      {func(time.Duration) time.Duration { return 0 }, []property{onlyOnce}},
		"it remembers failures": {func(time.Duration) time.Duration { return onceWindow }, []property{onlyOnce}},
	} {
		locks := distlock.New(misremembering{memlock.New(), tc.window})
		w := &worker{locks: locks, journal: mapTemporary[journal](t), register: mapTemporary[register](t)}
		for i := range 4 {
			p := planOnce(rand.New(rand.NewPCG(1, 0)))
			p.panics, p.hold, p.cancelAfter = i == 0, 0, 0
			w.call(t.Context(), p, nil)
		}
		if got := broken(&history{records: w.journal.written(), cells: w.register.snapshot()}); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
