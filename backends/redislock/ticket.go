package redislock

import (
	"strconv"
	"strings"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// owner is a Backend, as its tickets name it.
type owner struct {
	name    string // also that of its wake-up channel
	process driver.Process
}

// ticketText returns t as Redis stores it: "<owner>:<id> <limit> <lease ms> <pid> <host>".
func (o *owner) ticketText(t engine.Ticket) string {
	text := append(make([]byte, 0, 128), o.name...)
	text = strconv.AppendUint(append(text, ':'), uint64(t.ID), 10)
	text = strconv.AppendInt(append(text, ' '), int64(t.Limit), 10)
	text = strconv.AppendInt(append(text, ' '), milliseconds(t.Lease), 10)
	text = strconv.AppendInt(append(text, ' '), int64(o.process.PID), 10)
	return string(append(append(text, ' '), o.process.Host...))
}

// milliseconds rounds up, since Redis must not expire anything early.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// storedTicket is what ticketText wrote.
type storedTicket struct {
	owner owner
	id    engine.TicketID
	mode  driver.Mode
}

func parseTicket(text string) (t storedTicket, ok bool) {
	fields := strings.SplitN(text, " ", 5)
	if len(fields) != 5 {
		return t, false
	}
	name, number, _ := strings.Cut(fields[0], ":")
	id, badID := strconv.ParseUint(number, 10, 64)
	limit, badLimit := strconv.ParseInt(fields[1], 10, 32)
	pid, badPID := strconv.Atoi(fields[3])
	t = storedTicket{owner{name, driver.Process{Host: fields[4], PID: pid}}, engine.TicketID(id), driver.Mode(limit)}
	return t, badID == nil && badLimit == nil && badPID == nil
}
