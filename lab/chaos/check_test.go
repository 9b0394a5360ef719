package main

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// held makes up a holder that was live from one millisecond to another.
func held(s style, from, to, token int64, edits ...func(*record)) record {
	r := record{style: s, limit: s.limit(), token: token, outcome: released, asked: ms(from), entered: ms(from), good: ms(to), ended: ms(to)}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func ms(n int64) moment { return moment(n * int64(time.Millisecond)) }

func broken(h *history) (properties []property) {
	for _, v := range check(h) {
		properties = append(properties, v.property)
	}
	return slices.Compact(properties)
}

func TestCheckerJudgesHolders(t *testing.T) {
	nested := func(r *record) { r.nested = true }
	killed := func(r *record) { r.outcome, r.ended = unfinished, 0 }
	permit := func(from, to int64) record { return held(semaphore, from, to, 1) }
	for name, tc := range map[string]struct {
		records []record
		want    []property
	}{
		"one after another":           {[]record{held(exclusive, 3, 4, 2), held(fair, 1, 2, 1)}, nil},
		"overlapping":                 {[]record{held(exclusive, 1, 3, 1), held(exclusive, 2, 4, 2)}, []property{exclusion}},
		"touching":                    {[]record{held(exclusive, 1, 2, 1), held(exclusive, 2, 3, 2)}, []property{exclusion}},
		"an instant within a hold":    {[]record{held(exclusive, 1, 9, 1), held(exclusive, 5, 5, 2)}, []property{exclusion}},
		"different locks":             {[]record{held(exclusive, 1, 3, 9), held(exclusive, 2, 4, 1, func(r *record) { r.lock = poolLock })}, nil},
		"still running after a loss":  {[]record{held(exclusive, 1, 2, 1, func(r *record) { r.outcome, r.ended = leaseOver, ms(9) }), held(exclusive, 3, 4, 2)}, nil},
		"never saw its lock good":     {[]record{held(exclusive, 1, 9, 5), held(exclusive, 0, 0, 0)}, nil},
		"killed while in conflict":    {[]record{held(exclusive, 1, 5, 1, killed), held(exclusive, 3, 4, 2)}, []property{exclusion}},
		"readers together":            {[]record{held(shared, 1, 5, 2), held(shared, 2, 6, 1)}, nil},
		"a writer joins a reader":     {[]record{held(shared, 1, 9, 1), held(shared, 2, 3, 1), held(exclusive, 5, 6, 2)}, []property{exclusion}},
		"a reader joins a writer":     {[]record{held(exclusive, 1, 5, 1), held(shared, 2, 3, 2)}, []property{exclusion}},
		"a full semaphore":            {[]record{permit(1, 9), permit(2, 9), permit(3, 4), permit(5, 6)}, nil},
		"an overfull semaphore":       {[]record{permit(1, 9), permit(2, 9), permit(3, 5), permit(4, 6)}, []property{exclusion}},
		"within HoldAtLeast":          {[]record{held(holdAtLeast, 1, 2, 1), held(holdAtLeast, 50, 51, 2)}, []property{exclusion}},
		"after HoldAtLeast":           {[]record{held(holdAtLeast, 1, 2, 1), held(holdAtLeast, 102, 103, 2)}, nil},
		"re-entry":                    {[]record{held(reentrant, 1, 9, 1), held(exclusive, 2, 3, 1, nested), held(exclusive, 4, 5, 1, nested)}, nil},
		"nested calls together":       {[]record{held(reentrant, 1, 9, 1), held(exclusive, 2, 4, 1, nested), held(exclusive, 3, 5, 1, nested)}, []property{exclusion}},
		"a repeated token":            {[]record{held(exclusive, 1, 2, 7), held(exclusive, 3, 4, 7)}, []property{risingTokens}},
		"a token falls past a reader": {[]record{held(exclusive, 1, 2, 7), held(shared, 3, 4, 1), held(exclusive, 5, 6, 6)}, []property{risingTokens}},
		"no token":                    {[]record{held(shared, 1, 2, 0)}, []property{risingTokens}},
		"a worker's own complaint":    {[]record{held(exclusive, 1, 2, 1, func(r *record) { r.breach = untoldLoss })}, []property{truthfulness}},
	} {
		if got := broken(&history{records: tc.records}); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestCheckerJudgesTheRestOfAHistory(t *testing.T) {
	for want, h := range map[property]*history{
		needlessLoss: {incidents: []incident{{began: ms(1), settled: ms(2)}}, records: []record{held(exclusive, 3, 4, 1, func(r *record) { r.outcome = lost })}},
		noLostUpdate: {cells: [lockCount]cell{poolLock: {value: 4, writes: 5}}},
		progress:     {incidents: []incident{{}, {stuck: errors.New("nobody was served")}}},
		tidiness:     {leftovers: errors.New("a key")},
	} {
		if got := broken(h); !slices.Equal(got, []property{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestHarmlessFaultExcusesNeitherLossNorPause(t *testing.T) {
	servedAt := func(times ...int64) (records []record) {
		for lock := range briefLocks {
			for _, at := range times {
				records = append(records, held(exclusive, at, at, at, func(r *record) { r.lock = lock }))
			}
		}
		return records
	}
	loss := held(exclusive, 1500, 1600, 1, func(r *record) { r.lock, r.outcome = firstLong, lost })
	for name, tc := range map[string]struct {
		records []record
		want    []property
	}{
		"steady grants":        {servedAt(1400, 1800), nil},
		"a late start":         {servedAt(900, 1600), []property{needlessPause}},
		"a gap":                {servedAt(1200, 1800), []property{needlessPause}},
		"an early stop":        {servedAt(1400, 2100), []property{needlessPause}},
		"one lock left behind": {servedAt(1400, 1800)[2:], []property{needlessPause}},
		"a loss":               {append(servedAt(1400, 1800), loss), []property{needlessLoss}},
	} {
		h := history{records: tc.records, incidents: []incident{{began: ms(1000), healed: ms(2000), settled: ms(3000)}}}
		if got := broken(&h); got != nil {
			t.Errorf("%s, in a harmful fault: got %q", name, got)
		}
		h.incidents[0].harmless = true
		if got := broken(&h); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestSweepAgreesWithLookingAtEveryInstant(t *testing.T) {
	rng, verdicts := rand.New(rand.NewPCG(1, 1)), map[bool]int{}
	for range 2000 {
		var h history
		for range 6 {
			from := 1 + rng.Int64N(30)
			h.records = append(h.records, held(pick(rng, exclusive, shared, semaphore, semaphore), from, from+rng.Int64N(8), 1))
		}
		var want bool
		for instant := range int64(40) {
			live := slices.DeleteFunc(slices.Clone(h.records), func(r record) bool { return ms(instant) < r.entered || ms(instant) > r.good })
			for _, r := range live {
				want = want || len(live) > int(r.limit)
			}
		}
		if verdicts[want]++; slices.Contains(broken(&h), exclusion) != want {
			t.Fatalf("want a conflict: %t, in %+v", want, h.records)
		}
	}
	if len(verdicts) < 2 {
		t.Errorf("the histories were all alike: %v", verdicts)
	}
}

func TestOneOverlapIsFoundInALongHistory(t *testing.T) {
	var h history
	for i := range int64(200_000) {
		h.records = append(h.records, held(exclusive, 2*i+1, 2*i+2, i+1))
	}
	h.records[123_456].good += ms(1)
	if found := check(&h); len(found) != 1 || found[0].records[0].token != 123_457 {
		t.Errorf("found %d violations", len(found))
	}
}

func newRegister(t *testing.T) *register {
	t.Helper()
	path := filepath.Join(t.TempDir(), "register")
	r, err := mapFile[register](path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = discardFile(r, path) })
	return r
}

func TestRegisterLosesAnUpdateOnlyIfTokensFailToRise(t *testing.T) {
	for second, want := range map[int64][]property{2: nil, 1: {noLostUpdate}} {
		r := newRegister(t)
		stale, _ := r.read(hotLock, 1)
		fresh, _ := r.read(hotLock, second)
		r.write(hotLock, 1, stale+1)
		r.write(hotLock, second, fresh+1)
		if got := broken(&history{cells: r.snapshot()}); !slices.Equal(got, want) {
			t.Errorf("tokens 1 and %d: got %q, want %q", second, got, want)
		}
	}
}

func TestRegisterCountsConcurrentWrites(t *testing.T) {
	r := newRegister(t)
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 10_000 {
				r.write(hotLock, 1, 0)
			}
		})
	}
	writers.Wait()
	if got := r.snapshot()[hotLock].writes; got != 40_000 {
		t.Errorf("it counted %d", got)
	}
}

func TestSummaryChargesEachFaultWithWhatHappenedDuringIt(t *testing.T) {
	s := summarize(&history{
		end:       ms(9000),
		incidents: []incident{{kind: "cut", began: ms(1000), healed: ms(2000), settled: ms(4000)}},
		records: []record{
			held(exclusive, 900, 901, 1), held(exclusive, 3400, 3401, 2), held(exclusive, 4100, 4101, 3), held(exclusive, 4300, 4301, 4),
			held(set, 4400, 4401, 1, func(r *record) { r.lock, r.extra = firstAccount, true }),
			held(fair, 500, 2500, 1, func(r *record) { r.lock = firstLong }),
			{asked: ms(1100), ended: ms(1500), outcome: unavailable},
			{asked: ms(8900), ended: ms(9001), outcome: unavailable},
		},
	})
	cut, quiet := s.byKind["cut"], s.byKind[noFault]
	if cut.faults != 1 || cut.sections != 2 || cut.ended[unavailable] != 1 || cut.outlived != 1 || cut.longestPause != 2500*time.Millisecond {
		t.Errorf("during the fault: %+v", cut)
	}
	if quiet.sections != 3 || quiet.ended[unavailable] != 0 || quiet.longestPause != 200*time.Millisecond || s.total.sections != 5 {
		t.Errorf("between faults: %+v, and %d sections in all", quiet, s.total.sections)
	}
}
