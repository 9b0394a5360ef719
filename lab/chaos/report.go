package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

const noFault = "(between faults)"

// tally is what callers saw during one kind of fault, or in a whole trial.
type tally struct {
	faults, sections, fenced int
	outlived                 int // holds that began before a fault, were good after it, and ended well
	ended                    [outcomes]int
	byStyle                  [styles]int
	longestPause             time.Duration
}

func (t *tally) count(r *record) {
	t.ended[r.outcome]++
	if r.fenced {
		t.fenced++
	}
	if r.wasLive() {
		t.sections++
		t.byStyle[r.style]++
	}
}

// summary is a history in figures.
type summary struct {
	*history
	total  tally
	byKind map[string]*tally
}

// summarize counts each call under the fault during which it ended.
func summarize(h *history) *summary {
	s := &summary{history: h, total: tally{faults: len(h.incidents)}, byKind: map[string]*tally{noFault: {}}}
	for _, i := range h.incidents {
		s.byKind[i.kind] = cmp.Or(s.byKind[i.kind], new(tally))
		s.byKind[i.kind].faults++
	}
	for i := range h.records {
		r := &h.records[i]
		last := max(r.asked, r.good, r.ended)
		if r.nested || r.extra || r.asked == 0 || last > h.end && !r.wasLive() { // the last: turned away by Shutdown
			continue
		}
		s.total.count(r)
		s.during(last, last).count(r)
		if i := h.lastIncident(r.good); i != nil && r.outcome == released && r.entered < i.began && r.good > i.healed {
			s.byKind[i.kind].outlived++
		}
	}
	byLock := h.holders(false)
	for _, holders := range byLock[:briefLocks] {
		for i := 1; i < len(holders); i++ {
			from, to := holders[i-1].entered, holders[i].entered
			t := s.during(from, to)
			t.longestPause = max(t.longestPause, to.since(from))
		}
	}
	return s
}

// during returns the tally for the fault that overlaps a span of time.
func (s *summary) during(from, to moment) *tally {
	if i := s.lastIncident(to); i != nil && from <= i.settled {
		return s.byKind[i.kind]
	}
	return s.byKind[noFault]
}

// report prints Markdown.
func report(out io.Writer, s settings, summaries []*summary) {
	changed := fmt.Sprint("ttl=", s.ttl)
	if s.params != "" {
		changed += " and " + s.params
	}
	fmt.Fprintf(out, "Seed %d, %v, %d workers for each topology. Default settings, except %s.\n\n", s.seed, s.length, workersPerStore, changed)

	var all tally
	heading(out, "topology", "sections", "faults", "ErrLost", "writes fenced off")
	for _, s := range summaries {
		row(out, s.topology, s.total.sections, s.total.faults, s.total.ended[lost], s.total.fenced)
		all.sections += s.total.sections
		all.faults += s.total.faults
		all.ended[lost] += s.total.ended[lost]
		all.fenced += s.total.fenced
		for style, n := range s.total.byStyle {
			all.byStyle[style] += n
		}
	}
	row(out, "all", all.sections, all.faults, all.ended[lost], all.fenced)
	var byStyle []string
	for style := range styles {
		byStyle = append(byStyle, fmt.Sprint(style, " ", all.byStyle[style]))
	}
	fmt.Fprintf(out, "\nSections by kind: %s.\n\n", strings.Join(byStyle, ", "))

	heading(out, "topology", "fault", "times", "sections", "ErrBusy", "ErrUnavailable", "ErrLost", "holds that outlived it", "longest pause")
	for _, s := range summaries {
		for _, kind := range slices.Sorted(maps.Keys(s.byKind)) {
			t := s.byKind[kind]
			row(out, s.topology, kind, t.faults, t.sections, t.ended[busy], t.ended[unavailable], t.ended[lost], t.outlived,
				fmt.Sprintf("%.1f s", t.longestPause.Seconds()))
		}
	}
	fmt.Fprint(out, "\nA pause is the time in which no worker entered one of the busy locks. ErrLost leaves out calls with a Lease.\n"+
		"Many calls wait briefly or not at all, so ErrBusy is common without any fault.\n")
}

func heading(out io.Writer, titles ...any) {
	row(out, titles...)
	fmt.Fprintln(out, strings.Repeat("|---", len(titles))+"|")
}

func row(out io.Writer, cells ...any) {
	fmt.Fprintf(out, strings.Repeat("| %v ", len(cells))+"|\n", cells...)
}
