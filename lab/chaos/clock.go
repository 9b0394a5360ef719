package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds each wait for distlock. It suits a loaded machine; the report
// shows how long the pauses really were.
const patience = time.Minute

// moment is a reading of CLOCK_MONOTONIC, which all processes share. Zero is never.
type moment int64

func now() moment {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return moment(t.Nano())
}

func (m moment) add(d time.Duration) moment { return m + moment(d) }

func (m moment) since(earlier moment) time.Duration { return time.Duration(m - earlier) }

// poll calls check until it passes or limit has gone by, and returns its last answer.
func poll(limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(25 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
