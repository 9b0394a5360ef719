//go:build !linux

package main

import "time"

// An alarm sleeps as precisely as Go's timers do.
type alarm struct{}

func newAlarm() (alarm, error) { return alarm{}, nil }

func (alarm) Close() error { return nil }

func (alarm) sleepUntil(t time.Time) error {
	time.Sleep(time.Until(t))
	return nil
}
