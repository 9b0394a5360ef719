package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// property is a promise that a history can break.
type property string

const (
	exclusion     property = "too many holders"
	risingTokens  property = "bad token"
	noLostUpdate  property = "lost update"
	truthfulness  property = "broken promise to a caller"
	honestBatches property = "bad batch"
	onlyOnce      property = "Once was not kept"
	needlessLoss  property = "lock lost with no fault"
	needlessPause property = "grants paused needlessly"
	progress      property = "no progress"
	tidiness      property = "left in the store"
)

// violation is one breach of a property, with the records that show it.
type violation struct {
	property property
	detail   string
	records  []record
}

// check returns every violation in h. It sorts each lock's holders, and then
// passes over them once.
func check(h *history) (found []violation) {
	byLock := h.holders(false)
	for _, holders := range byLock {
		found = slices.Concat(found, checkExclusion(holders), checkTokens(holders))
	}
	// Nested calls share their outer call's hold, but exclude each other.
	for _, holders := range h.holders(true) {
		found = append(found, checkExclusion(holders)...)
	}
	found = slices.Concat(found, checkBatches(h), checkOnce(h))
	for _, r := range h.records {
		if r.breach != 0 {
			found = append(found, violation{truthfulness, r.breach.String(), []record{r}})
		}
		// Losing every lock would otherwise be a way to pass.
		if r.outcome == lost && !h.excusesLoss(&r) {
			found = append(found, violation{needlessLoss, "no fault that may cost a lock met the call", []record{r}})
		}
	}
	for lock, c := range h.cells {
		if c.value != c.writes {
			found = append(found, violation{noLostUpdate, fmt.Sprintf("%d increments under %v add up to %d", c.writes, lockID(lock), c.value), nil})
		}
	}
	for _, i := range h.incidents {
		if i.stuck != nil {
			found = append(found, violation{progress, fmt.Sprintf("%v, after %s", i.stuck, i.describe(h.start)), nil})
		}
		if i.harmless {
			found = append(found, checkPauses(i, byLock[:briefLocks], h.start)...)
		}
	}
	if h.leftovers != nil {
		found = append(found, violation{tidiness, h.leftovers.Error(), nil})
	}
	return found
}

// checkExclusion looks only at entries, since only they add to the holders.
func checkExclusion(holders []*record) (found []violation) {
	var live []*record
	for _, newcomer := range holders {
		live = append(slices.DeleteFunc(live, func(r *record) bool { return r.excludesUntil() < newcomer.entered }), newcomer)
		if slices.ContainsFunc(live, func(r *record) bool { return len(live) > int(r.limit) }) {
			v := violation{property: exclusion, detail: fmt.Sprintf("%d at once", len(live))}
			for _, r := range live {
				v.records = append(v.records, *r)
			}
			found = append(found, v)
		}
	}
	return found
}

// checkPauses wants no lock to stand idle for half of a fault. A busy machine
// causes shorter gaps, and a Backend that waits for the fault to end a longer one.
func checkPauses(i incident, byLock [][]*record, start moment) (found []violation) {
	for lock, holders := range byLock {
		previous, longest := i.began, time.Duration(0)
		for _, r := range holders {
			if i.began < r.entered && r.entered < i.healed {
				previous, longest = r.entered, max(longest, r.entered.since(previous))
			}
		}
		if longest = max(longest, i.healed.since(previous)); longest > i.healed.since(i.began)/2 {
			found = append(found, violation{needlessPause, fmt.Sprintf("nobody entered %v for %v, during %s", lockID(lock), longest, i.describe(start)), nil})
		}
	}
	return found
}

func checkTokens(holders []*record) (found []violation) {
	var previous *record
	for _, r := range holders {
		switch {
		case r.token <= 0:
			found = append(found, violation{risingTokens, "it is not positive", []record{*r}})
		case r.limit != 1:
			continue
		case previous != nil && r.token <= previous.token:
			found = append(found, violation{risingTokens, "it did not rise", []record{*previous, *r}})
		}
		previous = r
	}
	return found
}

func (v violation) describe(h *history) string {
	lines := []string{fmt.Sprintf("%s: %s: %s", h.topology, v.property, v.detail)}
	var latest moment
	for _, r := range v.records {
		lines, latest = append(lines, r.describe(h.start)), max(latest, r.asked, r.entered)
	}
	if i := h.lastIncident(latest); i != nil {
		lines = append(lines, "last "+i.describe(h.start))
	}
	return strings.Join(lines, "\n    ")
}
