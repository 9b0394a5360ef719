package main

import (
	"time"

	"github.com/distlock/distlock/internal/duration"
)

// durationFlag is a pflag.Value that reads a duration as URLs and directives do.
type durationFlag time.Duration

func (*durationFlag) Type() string { return "duration" }

func (f *durationFlag) String() string {
	if *f == 0 {
		return "0" // which pflag does not show as a default
	}
	return time.Duration(*f).String()
}

func (f *durationFlag) Set(text string) error {
	d, err := duration.Parse(text)
	*f = durationFlag(d)
	return err
}

// waitFlag is a durationFlag that may also be "forever".
type waitFlag struct{ durationFlag }

func (f *waitFlag) Set(text string) error {
	d, err := duration.ParseWait(text)
	f.durationFlag = durationFlag(d)
	return err
}

func (f *waitFlag) duration() time.Duration { return time.Duration(f.durationFlag) }
