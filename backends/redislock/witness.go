package redislock

// Redis can forget a lock that is held: by a restart, a flush, an eviction, a
// failover to a replica that lacked it, or because the address now leads to another
// server. One key on each master, the witness, closes all of these. It has no
// expiry, so it goes only when the server forgets, and it says from when locks may
// be granted. Every batch that claims reads it.
//
// A Backend that was watching when the server forgot puts grants off for a lease,
// after which every holder has been told. A newcomer cannot know what came before,
// so unless all is as the witness says, it puts them off for settleTime: long
// enough for each Backend that was there to look, and to put them off further.
//
// This file is that rule, with no I/O. look.go applies it.

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// settleTime has room for a look, a reconnection, and a second look.
const settleTime = 2500 * time.Millisecond

// witness is stored as JSON. docs/redis.md describes it.
type witness struct {
	Created serverTime `json:"created"`
	// RunID and Evicted are the server's, as of Stamped.
	RunID   string     `json:"run_id"`
	Evicted int64      `json:"evicted"`
	Stamped serverTime `json:"stamped"`

	GrantsFrom serverTime `json:"grants_from"`
	Cause      cause      `json:"cause,omitempty"`

	// SparedFrom is when the last lock with an expiry was stored again without one,
	// on a server that evicts only those with one. It is zero on any other.
	SparedFrom serverTime `json:"spared_from,omitempty"`

	// Acks is how many replicas must acknowledge a grant, and Replicas are
	// their addresses.
	Acks     int      `json:"acks,omitempty"`
	Replicas []string `json:"replicas,omitempty"`
}

// parseWitness returns nil for the empty text of a key that is not there.
func parseWitness(text string) (w *witness, err error) {
	if text != "" && (json.Unmarshal([]byte(text), &w) != nil || w == nil || w.Created <= 0) {
		return nil, fmt.Errorf("%w: the witness key holds something else, so delete it or choose another namespace", driver.ErrRefused)
	}
	return w, nil
}

func (w witness) String() string {
	text, _ := json.Marshal(w) // numbers and strings cannot fail
	return string(text)
}

// cause is why grants were put off.
type cause string

const (
	causeStarted  cause = "started"
	causeReplaced cause = "replaced"
	causeFlushed  cause = "flushed"
	causeEvicted  cause = "evicted"
)

// pause returns why nothing may be granted at the given time, or nil.
func (w witness) pause(now serverTime) error {
	if now >= w.GrantsFrom {
		return nil
	}
	event := "may have lost data"
	switch w.Cause {
	case causeStarted:
		event = "has only just started"
	case causeReplaced:
		event = "has restarted or been replaced"
	case causeFlushed:
		event = "has been flushed"
	case causeEvicted:
		event = "is evicting keys under a maxmemory-policy that does not spare locks"
	}
	return fmt.Errorf("the Redis server %s, and may have forgotten locks that are still held, so none is granted for another %v",
		event, w.GrantsFrom.sub(now).Round(100*time.Millisecond))
}

// isExposed reports whether an eviction at the given time could take a lock.
func (w witness) isExposed(e eviction, now serverTime) bool {
	return e == evictsAnything || e == evictsVolatile && !w.spares(now)
}

func (w witness) spares(at serverTime) bool { return w.SparedFrom != 0 && at >= w.SparedFrom }

func (w *witness) putOff(until serverTime, why cause) {
	if until > w.GrantsFrom {
		w.GrantsFrom, w.Cause = until, why
	}
}

// memory is what a Backend knows from its last look at a master.
type memory struct {
	sample  sample
	witness witness
	// heirNeeds is how much of the master's history a replica must have to lack no
	// grant. It is noHeir while grants wait for no replica.
	heirNeeds int64
}

const noHeir = -1

// isInheritedBy reports whether s is of a promoted replica that has every grant.
func (m *memory) isInheritedBy(s sample) bool {
	return s.formerReplID == m.sample.replID && m.heirNeeds != noHeir && s.formerOffset >= m.heirNeeds
}

// evidence is all that a look goes by.
type evidence struct {
	sample sample
	stored *witness // nil if the server has none
	last   *memory  // nil for a newcomer
	// alone says that no other Backend is subscribed. Only a newcomer asks.
	alone bool

	lease time.Duration
	// canSpare says that the layout can store locks with no expiry.
	canSpare bool
}

// judge returns what the witness must say now.
func (e evidence) judge() witness {
	s, settle := e.sample, min(settleTime, e.lease)
	w := witness{Created: s.time, RunID: s.runID, Evicted: s.evicted, Stamped: s.time}
	if e.stored != nil {
		w = *e.stored
	}

	switch {
	case e.stored == nil && e.last == nil && e.alone:
		// This is a first use, or else a restart has cut the others off.
		w.putOff(s.startedBy.add(settle), causeStarted)
	case e.stored == nil:
		w.putOff(s.time.add(settle), causeFlushed)
	case w.RunID != s.runID:
		if e.last == nil || !e.last.isInheritedBy(s) {
			w.putOff(s.time.add(settle), causeReplaced)
		}
		w.RunID, w.Stamped, w.Acks, w.Replicas = s.runID, s.time, 0, nil
	case mayHaveEvictedLocks(w, w.Evicted, s.time, s):
		w.putOff(s.time.add(settle), causeEvicted)
		w.Stamped = s.time
	}
	if why := e.forgetting(w); why != "" {
		// Dating it from the first Backend to notice keeps one that was paused for an
		// hour from stopping everybody again.
		noticed := s.time
		if w.Stamped > e.last.sample.time {
			noticed = w.Stamped
		}
		w.putOff(noticed.add(e.lease), why)
	}
	if e.last != nil && e.last.sample.runID == s.runID && e.last.witness.Created != w.Created && e.last.witness.Acks > w.Acks {
		w.Acks, w.Replicas = e.last.witness.Acks, e.last.witness.Replicas // a flush does not make replicas go
	}

	switch {
	case s.eviction != evictsVolatile || !e.canSpare:
		w.SparedFrom = 0
	case e.stored == nil:
		w.SparedFrom = s.time
	case w.SparedFrom == 0:
		w.SparedFrom = s.time.add(settle) // the policy is new, and holders need a moment to see it
	}
	if !w.spares(s.time) || w.Stamped == s.time {
		w.Evicted = s.evicted // otherwise it would be rewritten at every look
	}
	return w
}

// afterMove returns the evidence when the last witness's slot has left for another
// master of the Cluster, and e.stored is what is at the new key.
func (e evidence) afterMove() evidence {
	carried := e.last.witness
	if e.stored != nil && e.stored.RunID == e.sample.runID {
		// Another Backend is using this key already, and must not take ours for a flush.
		carried.Created = e.stored.Created
		carried.putOff(e.stored.GrantsFrom, e.stored.Cause)
	}
	e.stored, e.last = &carried, &memory{e.last.sample, carried, e.last.heirNeeds}
	return e
}

// forgetting returns how the server may have lost locks since the last look, if so.
func (e evidence) forgetting(w witness) cause {
	s, last := e.sample, e.last
	switch {
	case last == nil:
		return ""
	case last.sample.runID != s.runID && !last.isInheritedBy(s):
		return causeReplaced
	case last.sample.runID == s.runID && mayHaveEvictedLocks(last.witness, last.sample.evicted, last.sample.time, s):
		return causeEvicted // perhaps the witness too
	case last.witness.Created != w.Created:
		return causeFlushed
	}
	return ""
}

// mayHaveEvictedLocks compares s with the count of evictions at an earlier time.
func mayHaveEvictedLocks(w witness, evicted int64, at serverTime, s sample) bool {
	if s.evicted == evicted || s.evicted == 0 { // 0 is CONFIG RESETSTAT
		return false
	}
	return s.eviction == evictsAnything || !w.spares(at)
}
