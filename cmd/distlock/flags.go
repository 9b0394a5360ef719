package main

import (
	"strings"
	"time"

	"github.com/distlock/distlock"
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
	if strings.EqualFold(strings.TrimSpace(text), "forever") {
		*f = durationFlag(distlock.Forever)
		return nil
	}
	d, err := duration.Parse(text)
	*f = durationFlag(d)
	return err
}
