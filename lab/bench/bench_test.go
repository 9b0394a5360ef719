package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
		return
	}
	m.Run()
}

func testBench(t *testing.T, contenders ...contender) *bench {
	b := newBench()
	t.Cleanup(b.Close)
	b.contenders, b.rounds, b.duration = contenders, 1, 100*time.Millisecond
	b.sites[oneRedis] = redisAt(testserver.NewRedis(t).Addr())
	return b
}

func tinyHot() workload {
	return workload{Store: oneRedis, Processes: 2, Callers: 4, Keys: 1, Stock: true}
}

// runUntil repeats a short run until the sum of the tallies is enough, since a
// loaded machine may get nothing done in one.
func runUntil(t *testing.T, b *bench, c contender, w workload, enough func(*tally) bool) *standing {
	t.Helper()
	s := &standing{contender: c}
	for !enough(&s.total) {
		if len(s.runs) == 100 {
			t.Fatalf("100 runs gave only %d sales and these faults: %q", s.total.Sales, s.faults())
		}
		got, err := b.run(c, w, b.duration)
		if err != nil {
			t.Fatal(err)
		}
		s.record(&got, b.duration)
	}
	return s
}

func TestExclusionCheckTellsALockFromNone(t *testing.T) {
	b := testBench(t)
	for _, w := range []workload{
		tinyHot(), tinyHot().via(overHTTP), tinyHot().via(overGRPC), tinyHot().on(slowRedis),
		tinyHot().by(2, 1).separate(), // only the counter in Redis can tell
	} {
		t.Run(w.String(), func(t *testing.T) {
			locked := runUntil(t, b, contender{name: subject, open: openDistlock}, w, func(t *tally) bool { return t.Calls >= 10 })
			if faults := locked.faults(); faults != "" {
				t.Errorf("distlock: %s", faults)
			}
			bare := runUntil(t, b, contender{name: unguarded, open: openUnguarded}, w, func(t *tally) bool {
				return t.LostSales > 0 && (w.Separate || t.Overlaps > 0)
			})
			if !strings.Contains(bare.faults(), "EXCLUSION VIOLATED") {
				t.Errorf("with no lock, the faults are %q", bare.faults())
			}
		})
	}
}

func TestAViolationFailsDistlockAndIsReportedForAPeer(t *testing.T) {
	for name, fails := range map[string]bool{subject: true, "peer": false} {
		b := testBench(t)
		s := &standing{contender: contender{name: name, open: openUnguarded}}
		var err error
		for err == nil && s.faults() == "" && len(s.runs) < 100 {
			err = b.round(row{workload: tinyHot()}, []*standing{s}, b.duration)
		}
		if s.faults() == "" || (err != nil) != fails {
			t.Errorf("%s with no lock: error %v, faults %q", name, err, s.faults())
		}
	}
}

func TestWriteReplacesOnlyTheTables(t *testing.T) {
	testserver.NewRedis(t) // skips the test where there is no Redis
	docs := t.TempDir()
	page := filepath.Join(docs, "performance.md")
	if err := os.WriteFile(page, []byte("above\n"+beginMarker+"stale"+endMarker+"\nbelow\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	err := command([]string{
		"-rows", "^(lone|allocs|sweep-4|sweep-16)$", "-java=false", "-rounds", "2", "-duration", "20ms", "-write", "-docs", docs,
	}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(page)
	for _, want := range []string{"above\n" + beginMarker, "| lone |", "| allocs |", "| rueidislock |", endMarker + "\nbelow\n"} {
		if !strings.Contains(string(text), want) || strings.Contains(string(text), "stale") {
			t.Fatalf("want %q and no stale table in:\n%s", want, text)
		}
	}
	if svg, err := os.ReadFile(filepath.Join(docs, "performance.svg")); !strings.Contains(string(svg), "<polyline") {
		t.Errorf("the chart has no curve: %v", err)
	}
}

func TestTargetsAreJudgedAgainstTheRightContender(t *testing.T) {
	with := func(name string, runs ...sample) *standing {
		return &standing{contender: contender{name: name}, runs: runs}
	}
	standings := []*standing{
		with(subject, sample{900, 10, 10, 0}, sample{200, 10, 10, 1}, sample{100, 10, 10, 0}),
		with(mutex, sample{400, 1, 1}),
		with("steady", sample{50, 15, 15}),
		with("fast", sample{100, 100, 100}),
	}
	for target, want := range map[target]verdict{
		{rate, fastestPeer, 2}:    met,
		{rate, fastestPeer, 2.1}:  missed,
		{rate, mutex, 0.85}:       missed,
		{rate, "steady", 4}:       met,
		{rate, "absent", 1}:       unmeasured,
		{p99, fastestPeer, 0.2}:   met,
		{longest, anyPeer, 0.5}:   missed,
		{metric: timeouts}:        missed,
		{rate, mutex, untargeted}: "",
	} {
		if got := target.judge(standings[0], standings); got.verdict != want {
			t.Errorf("%v: %+v, want %q", target, got, want)
		}
	}
}

func TestQuantilesAreWithinTwoPercent(t *testing.T) {
	var h histogram
	for i := range 1000 {
		h.record(time.Duration(i+1) * time.Millisecond)
	}
	for _, q := range []float64{0.001, 0.5, 0.99, 1} {
		if got := h.quantile(q); math.Abs(got.Seconds()/q-1) > 0.02 {
			t.Errorf("quantile(%v) = %v", q, got)
		}
	}
}

func TestEveryRowCanBeCheckedAndJudged(t *testing.T) {
	for _, r := range allRows() {
		if r.Stock && r.Keys == 0 || r.Separate && !r.Stock {
			t.Errorf("%s: exclusion cannot be checked", r.id)
		}
		for _, target := range r.targets {
			named := func(c contender) bool { return c.name == target.against && r.admits(c) }
			if !slices.Contains([]string{"", fastestPeer, anyPeer}, target.against) && !slices.ContainsFunc(allContenders(), named) {
				t.Errorf("%s: %s does not take part", r.id, target.against)
			}
		}
	}
}
