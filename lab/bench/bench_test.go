package main

import (
	"errors"
	"math"
	"os"
	"os/exec"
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
	b, err := newBench()
	if err != nil {
		t.Fatal(err)
	}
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

// newRepository has pages with a stale table in each section.
func newRepository(t *testing.T) repository {
	t.Helper()
	repo, pages := repository(t.TempDir()), map[string]string{resultsFile: ""}
	for _, s := range sections() {
		pages[s.page] += "above\n<!-- bench:" + s.name + " -->stale<!-- bench:end -->\nbelow\n"
	}
	for page, text := range pages {
		if err := errors.Join(os.MkdirAll(filepath.Dir(repo.path(page)), 0o700), repo.save(page, text)); err != nil {
			t.Fatal(err)
		}
	}
	return repo
}

func wantInFile(t *testing.T, path string, wanted ...string) {
	t.Helper()
	text, err := os.ReadFile(path)
	for _, want := range wanted {
		if !strings.Contains(string(text), want) || strings.Contains(string(text), "stale") {
			t.Errorf("%s: want %q and nothing stale (%v):\n%s", path, want, err, text)
		}
	}
}

func TestWriteRecordsTheRunAndDrawsTheChart(t *testing.T) {
	testserver.NewRedis(t) // skips the test where there is no Redis
	repo := newRepository(t)
	err := command([]string{
		"-rows", "^(lone|allocs|sweep-4|sweep-16)$", "-java=false", "-rounds", "2", "-duration", "20ms", "-write", "-root", string(repo),
	}, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	wantInFile(t, repo.path(resultsFile), "rounds of 20ms", "| lone |", "| allocs |", "| rueidislock |")
	wantInFile(t, repo.path(chartFile), "<polyline")
}

func TestPublishReplacesOnlyTheTables(t *testing.T) {
	var results []result
	for _, r := range allRows() {
		results = append(results, result{id: r.id, standings: []*standing{
			{contender: contender{name: subject}, runs: []sample{{rate: 3000, p99: 2e6}}},
			{contender: contender{name: mutex}, runs: []sample{{rate: 9000}}},
			{contender: contender{name: "slow"}, runs: []sample{{rate: 100}}},
			{contender: contender{name: "lucky"}, runs: []sample{{rate: 2500}}, eliminated: true},
			{contender: contender{name: "fast"}, runs: []sample{{rate: 2000, p99: 3e9, timeouts: 7}}},
		}})
	}
	for _, c := range allCosts() {
		results = append(results, result{id: c.id, title: c.String(), findings: []finding{atMost("widgets", 9, 8)}})
	}
	results = slices.DeleteFunc(results, func(r result) bool { return !publishedRows().MatchString(r.id) })
	if len(results) != len(publishedRates())+len(publishedCosts()) {
		t.Fatalf("only %d of the published rows exist", len(results))
	}
	repo := newRepository(t)
	if err := repo.publish([]string{"7 cores"}, results); err != nil {
		t.Fatal(err)
	}
	const line = "| 3,000/s | 2 ms | fast: 2,000/s, with 7 timed out | 3 s | 1.5× |"
	wantInFile(t, repo.path(readmeFile), "above\n", line, "end -->\nbelow\n")
	wantInFile(t, repo.path(performanceFile), line, "| widgets | 9 |", "- 7 cores.")
}

func TestComparisonAllowsForNoise(t *testing.T) {
	for _, tc := range []struct {
		ratios []float64
		want   change
	}{
		{[]float64{0.99, 1.01, 0.98, 1}, kept},
		{[]float64{1.5, 2.5, 1.8, 2}, kept},
		{[]float64{0.9, 0.91, 0.89, 0.9}, slower},
		{[]float64{0.7, 1.3, 0.8, 1.2}, unclear},
		{[]float64{0.5}, unclear},
		{[]float64{1, math.Inf(1), 0}, unclear},
	} {
		if got := estimate(tc.ratios); got.change() != tc.want {
			t.Errorf("%v: %+v is %q, want %q", tc.ratios, got, got.change(), tc.want)
		}
	}
}

func TestComparisonRunsTheOtherProgram(t *testing.T) {
	b, rows := testBench(t), []row{{id: "tiny", workload: tinyHot()}}
	var out strings.Builder
	if err := b.compare(b.program, rows, &out); err != nil || !strings.Contains(out.String(), "tiny") {
		t.Errorf("against itself: %v\n%s", err, &out)
	}
	if err := b.compare("no-such-build", rows, &out); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("against a missing program: %v", err)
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
		if r.Stock && r.Keys == 0 || r.Separate && !r.Stock && !r.isSale() {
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
