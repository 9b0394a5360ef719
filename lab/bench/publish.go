package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	readmeFile      = "README.md"
	performanceFile = "docs/performance.md"
	chartFile       = "docs/performance.svg"
	resultsFile     = "lab/bench/results.md"
)

// A publishedRate is a row that users read. Its processes are all real ones.
type publishedRate struct {
	id, label string
	headline  bool // the README has it too
}

func publishedRates() []publishedRate {
	return []publishedRate{
		{"procs-hot", "Redis, one hot key, 4 processes of 64 callers", true},
		{"procs-1ms", "The same, with Redis 1 ms away", true},
		{"procs-replica", "The same, with a local Redis and a replica", false},
		{"procs-far-replica", "The same, with that replica 1 ms away", false},
		{"procs-4x1", "Redis, one hot key, 4 processes of 1 caller", false},
		{"procs-keys100", "Redis, 100 keys, 4 processes of 64 callers", false},
		{"new", "Redis, a new key for each call, 256 callers", true},
		{"new-far-replica", "The same, with a replica 1 ms away", false},
		{"lone", "Redis, one caller alone", true},
		{"lone-far-replica", "The same, with a replica 1 ms away", false},
		{"procs-zk", "ZooKeeper, one hot key, 4 processes of 64 callers", true},
		{"zk-new", "ZooKeeper, a new key for each call, 256 callers", false},
		{"zk-lone", "ZooKeeper, one caller alone", false},
		{"procs-pg", "PostgreSQL, one hot key, 4 processes of 64 callers", true},
		{"pg-new", "PostgreSQL, a new key for each call, 256 callers", false},
		{"pg-lone", "PostgreSQL, one caller alone", false},
		{"procs-etcd", "etcd, one hot key, 4 processes of 64 callers", true},
		{"etcd-new", "etcd, a new key for each call, 256 callers", false},
		{"etcd-lone", "etcd, one caller alone", false},
	}
}

func publishedCosts() []string {
	return []string{"allocs", "lone-trips", "waiters", "held", "cart", "cart-zk"}
}

func publishedRows() *regexp.Regexp {
	ids := publishedCosts()
	for _, r := range publishedRates() {
		ids = append(ids, r.id)
	}
	return regexp.MustCompile("^(" + strings.Join(ids, "|") + ")$")
}

// ratesTable needs a result for each of rates.
func ratesTable(rates []publishedRate, results []result) table {
	t := table{{"Workload", subject, "p99 wait", "Fastest peer", "Its p99 wait", "Ratio"}}
	for _, r := range rates {
		standings := results[slices.IndexFunc(results, func(done result) bool { return done.id == r.id })].standings
		ours, peer := standings[0], target{against: fastestPeer}.candidates(standings)[0]
		t = append(t, []string{
			r.label, showRate(ours), p99.show(ours.value(p99)), peer.name + ": " + showRate(peer), p99.show(peer.value(p99)),
			fmt.Sprintf("%.1f×", ours.value(rate)/peer.value(rate)),
		})
	}
	return t
}

func showRate(s *standing) string {
	if n := s.value(timeouts); n > 0 {
		return fmt.Sprintf("%s, with %s timed out", rate.show(s.value(rate)), showCount(n))
	}
	return rate.show(s.value(rate))
}

func costsTable(results []result) table {
	t := table{{"Case", "Measure", subject, "Beside"}}
	for _, r := range results {
		if slices.Contains(publishedCosts(), r.id) {
			title := r.title
			for _, f := range r.findings {
				t, title = append(t, []string{title, f.what, f.ours, f.against}), ""
			}
		}
	}
	return t
}

// A repository is the directory of distlock's source.
type repository string

// A section is the part of a page between <!-- bench:NAME --> and <!-- bench:end -->.
type section struct {
	page, name string
	render     func(notes []string, results []result) string
}

func sections() []section {
	headlines := slices.DeleteFunc(publishedRates(), func(r publishedRate) bool { return !r.headline })
	return []section{
		{readmeFile, "headlines", func(_ []string, results []result) string { return ratesTable(headlines, results).markdown() }},
		{performanceFile, "rates", func(_ []string, results []result) string { return ratesTable(publishedRates(), results).markdown() }},
		{performanceFile, "costs", func(_ []string, results []result) string { return costsTable(results).markdown() }},
		{performanceFile, "set-up", func(notes []string, _ []result) string { return bullets(notes) }},
	}
}

// check fails if a page or one of its sections is missing.
func (r repository) check() (err error) {
	for _, s := range sections() {
		_, _, missing := r.around(s)
		err = errors.Join(err, missing)
	}
	return err
}

// write records a run of any rows.
func (r repository) write(notes []string, results []result) (err error) {
	if sweep := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.callers == 0 }); len(sweep) > 1 {
		err = r.save(chartFile, chart(sweep))
	}
	return errors.Join(err, r.save(resultsFile, markdown(notes, results)))
}

// publish puts the figures of publishedRows in users' pages.
func (r repository) publish(notes []string, results []result) error {
	for _, s := range sections() {
		if err := r.rewrite(s, notes, results); err != nil {
			return err
		}
	}
	return nil
}

func (r repository) rewrite(s section, notes []string, results []result) error {
	before, after, err := r.around(s)
	if err != nil {
		return err
	}
	return r.save(s.page, before+"\n\n"+s.render(notes, results)+"\n"+after)
}

// around returns a page's text on either side of a section, with the markers.
func (r repository) around(s section) (before, after string, err error) {
	page, err := os.ReadFile(r.path(s.page))
	if err != nil {
		return "", "", err
	}
	begin, end := "<!-- bench:"+s.name+" -->", "<!-- bench:end -->"
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", "", fmt.Errorf("%s needs %s and then %s", r.path(s.page), begin, end)
	}
	return before + begin, end + after, nil
}

func (r repository) path(name string) string { return filepath.Join(string(r), name) }

func (r repository) save(name, text string) error {
	return os.WriteFile(r.path(name), []byte(text), 0o644)
}
