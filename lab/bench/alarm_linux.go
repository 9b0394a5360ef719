package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm sleeps to within microseconds, without spinning. On Linux an idle Go
// program's own timers fire up to a millisecond late.
type alarm struct {
	*os.File
	fd int // File.Fd could make reads block a thread
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return alarm{}, err
	}
	return alarm{os.NewFile(uintptr(fd), "timerfd"), fd}, nil
}

func (a alarm) sleepUntil(t time.Time) error {
	d := time.Until(t)
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := a.Read(expirations[:])
	return err
}
