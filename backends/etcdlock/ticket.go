package etcdlock

import (
	"slices"
	"strconv"

	"github.com/distlock/distlock/internal/engine"
)

// ticket is one that the session has, or may have, in etcd.
type ticket struct {
	entry      // as last read; created is 0 until then
	number int // in its key
}

// addTicket gives a ticket the lowest number that is free on its lock. Every Range walks
// the keys deleted since the last compaction, so a busy lock must reuse its names.
func (m *member) addTicket(op *engine.Op) *ticket {
	siblings := m.own.tickets[op.Lock]
	if siblings == nil {
		siblings = map[engine.TicketID]*ticket{}
		m.own.tickets[op.Lock] = siblings
	}
	taken := make([]bool, len(siblings)+1)
	for _, t := range siblings {
		if t.number < len(taken) {
			taken[t.number] = true
		}
	}
	t := &ticket{number: slices.Index(taken, false)}
	t.note = note{Host: m.process.Host, PID: m.process.PID, Limit: op.Limit}
	t.key = m.queue(op.Lock) + m.own.id + "-" + strconv.Itoa(t.number)
	// A kept ticket outlives what the session knows of it, so its key must not come again.
	switch {
	case op.MinHold() > 0:
		t.key += idSuffix(op.ID)
	case m.own.keptLate != 0:
		t.key += idSuffix(m.own.keptLate)
	}
	siblings[op.ID] = t
	return t
}

func idSuffix(id engine.TicketID) string { return "-" + strconv.FormatUint(uint64(id), 10) }

func (own *session) removeTicket(op *engine.Op) {
	if op.Verb == engine.Keep && op.MinHold() == 0 {
		own.keptLate = op.ID
	}
	delete(own.tickets[op.Lock], op.ID)
	if len(own.tickets[op.Lock]) == 0 {
		delete(own.tickets, op.Lock)
	}
}
