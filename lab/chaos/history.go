package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
)

// history is all that happened on one store.
type history struct {
	topology   string
	start, end moment
	warm       moment // the first workers had been served
	records    []record
	incidents  []incident // in order
	cells      [lockCount]cell
	leftovers  error
}

// incident is one fault.
type incident struct {
	kind     string
	harmless bool
	began    moment
	healed   moment // the fault was over
	settled  moment // the store was whole again, and the workers served
	stuck    error  // who was not served
}

func (i incident) describe(start moment) string {
	return fmt.Sprintf("fault=%q began=%s healed=%s settled=%s", i.kind, i.began.from(start), i.healed.from(start), i.settled.from(start))
}

// holders returns the records that were ever live, for each lock in order of entry.
func (h *history) holders(nested bool) (byLock [lockCount][]*record) {
	for i := range h.records {
		if r := &h.records[i]; r.wasLive() && r.nested == nested {
			byLock[r.lock] = append(byLock[r.lock], r)
		}
	}
	for _, holders := range byLock {
		slices.SortFunc(holders, func(a, b *record) int { return cmp.Compare(a.entered, b.entered) })
	}
	return byLock
}

// lastIncident returns the last to have begun by t, or nil.
func (h *history) lastIncident(t moment) *incident {
	begun, _ := slices.BinarySearchFunc(h.incidents, t+1, func(i incident, t moment) int { return cmp.Compare(i.began, t) })
	if begun == 0 {
		return nil
	}
	return &h.incidents[begun-1]
}

// excusesLoss reports whether r's call met a fault that may cost locks, or servers
// that were still warming up.
func (h *history) excusesLoss(r *record) bool {
	return r.asked <= h.warm || slices.ContainsFunc(h.incidents, func(i incident) bool { return !i.harmless && i.began <= r.ended && r.asked <= i.settled })
}

// save writes h as text: the faults, and then the calls in the order they were made.
func (h *history) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for _, i := range h.incidents {
		fmt.Fprintln(out, i.describe(h.start))
	}
	slices.SortFunc(h.records, func(a, b record) int { return cmp.Compare(a.asked, b.asked) })
	for i := range h.records {
		fmt.Fprintln(out, h.records[i].describe(h.start))
	}
	return errors.Join(out.Flush(), file.Close())
}
