package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A result is a finished row.
type result struct {
	id, title string
	callers   int // in all, if the row is a point of the chart
	standings []*standing
	findings  []finding
}

// A table's first line is its heading.
type table [][]string

func (t table) print(w io.Writer) {
	if len(t) == 1 {
		return
	}
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, line := range t {
		fmt.Fprintln(columns, "  "+strings.Join(line, "\t"))
	}
	_ = columns.Flush()
	fmt.Fprintln(w)
}

func (t table) markdown() string {
	var s strings.Builder
	for _, line := range slices.Insert(slices.Clone(t), 1, slices.Repeat([]string{"---"}, len(t[0]))) {
		for _, cell := range line {
			s.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		s.WriteString("|\n")
	}
	return s.String()
}

func (r result) print(w io.Writer) {
	fmt.Fprintf(w, "%s: %s\n", r.id, r.title)
	r.contenders().print(w)
	t := table{findingHeading()}
	for _, f := range r.findings {
		t = append(t, f.cells())
	}
	t.print(w)
}

func findingHeading() []string {
	return []string{"measure", subject, "against", "ratio", "target", "result"}
}

func (f finding) cells() []string {
	return []string{f.what, f.ours, f.against, f.ratio, f.target, string(f.verdict)}
}

func (r result) contenders() table {
	t := table{{"contender", rate.String(), "spread", p99.String(), longest.String(), timeouts.String(), "runs", "faults"}}
	watchedCPU := slices.ContainsFunc(r.standings, func(s *standing) bool { return s.value(storeCPU) > 0 })
	if watchedCPU {
		t[0] = append(t[0], storeCPU.String())
	}
	for _, s := range ranked(r.standings, rate) {
		runs, spread := strconv.Itoa(len(s.runs)), ""
		if s.eliminated {
			runs = "1 short"
		} else if len(s.runs) > 1 {
			spread = fmt.Sprintf("%.0f%%", 100*s.spread())
		}
		show := func(m metric) string { return m.show(s.value(m)) }
		line := []string{s.name, show(rate), spread, show(p99), show(longest), show(timeouts), runs, s.faults()}
		if watchedCPU {
			line = append(line, show(storeCPU))
		}
		t = append(t, line)
	}
	return t
}

// summary lists the findings of the results that keep accepts.
func summary(results []result, keep func(result) bool) table {
	t := table{append([]string{"row", "workload"}, findingHeading()...)}
	for _, r := range results {
		if !keep(r) {
			continue
		}
		label := []string{r.id, r.title}
		for _, f := range r.findings {
			t = append(t, append(label, f.cells()...))
			label = []string{"", ""}
		}
	}
	return t
}

func (r result) has(verdicts ...verdict) bool {
	return slices.ContainsFunc(r.findings, func(f finding) bool { return slices.Contains(verdicts, f.verdict) })
}

func bullets(notes []string) string { return "- " + strings.Join(notes, ".\n- ") + ".\n" }

// markdown is the whole record of a run.
func markdown(notes []string, results []result) string {
	var s strings.Builder
	fmt.Fprintf(&s, "# Every row\n\n[README.md](README.md) has the method.\n\n%s", bullets(notes))
	section := func(heading string, keep func(result) bool) {
		if t := summary(results, keep); len(t) > 1 {
			fmt.Fprintf(&s, "\n## %s\n\n%s", heading, t.markdown())
		}
	}
	targeted := func(r result) bool { return r.has(met, missed, unmeasured) }
	section("Rates and waits", func(r result) bool { return r.standings != nil && targeted(r) })
	section("Other shapes, with no target", func(r result) bool { return r.standings != nil && !targeted(r) && r.callers == 0 })
	section("Costs", func(r result) bool { return r.standings == nil })
	s.WriteString("\n## Every contender's figures\n")
	for _, r := range results {
		if r.standings != nil {
			fmt.Fprintf(&s, "\n**%s**: %s\n\n%s", r.id, r.title, r.contenders().markdown())
		}
	}
	return s.String()
}

func showCount(v float64) string {
	s := strconv.FormatFloat(math.Abs(v), 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	if v <= -0.5 {
		return "-" + s
	}
	return s
}

// showNumber keeps three digits, or all of those before the point.
func showNumber(v float64) string {
	if v >= 100 {
		return showCount(v)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func showRatio(v float64) string { return showNumber(v) + "×" }

func showTime(nanoseconds float64) string {
	switch {
	case nanoseconds >= 1e9:
		return showNumber(nanoseconds/1e9) + " s"
	case nanoseconds >= 1e6:
		return showNumber(nanoseconds/1e6) + " ms"
	}
	return showNumber(nanoseconds/1e3) + " µs"
}
