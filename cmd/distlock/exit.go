package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/distlock/distlock"
)

// The first six are from sysexits.h, and the last two are a shell's.
const (
	exitUsage       = 64
	exitUnavailable = 69
	exitLost        = 70
	exitSystem      = 71
	exitBusy        = 75
	exitRefused     = 77
	exitCannotRun   = 126
	exitNotFound    = 127
)

// exitError is a failure that has an exit status of its own.
type exitError struct {
	status int
	error
}

// endedError is how the command ended, which distlock passes on without a word.
type endedError struct {
	status int
	// interrupted says that SIGINT ended it, and byKeyboard that the terminal sent
	// that to the command alone.
	interrupted, byKeyboard bool
}

func (e endedError) Error() string { return fmt.Sprint("exit status ", e.status) }

func exit(err error) {
	if err == nil {
		os.Exit(0)
	}
	if ended, ok := errors.AsType[endedError](err); ok {
		if ended.interrupted {
			interruptSelf(ended.byKeyboard)
		}
		os.Exit(ended.status)
	}
	status := statusOf(err)
	tell(strings.TrimPrefix(err.Error(), "distlock: "))
	if status == exitRefused {
		tell("this is not an outage: trying again will not help until the settings or the server are changed")
	}
	os.Exit(status)
}

func tell(message string) { fmt.Fprintln(stderr{}, "distlock:", message) }

func statusOf(err error) int {
	switch own, isOwn := errors.AsType[exitError](err); {
	case isOwn:
		return own.status
	case errors.Is(err, distlock.ErrLost):
		return exitLost
	case errors.Is(err, distlock.ErrBusy):
		return exitBusy
	case errors.Is(err, distlock.ErrUnavailable):
		return storeFault(err).status
	}
	return exitUsage
}

// storeFault tells a fault that will not pass from an outage.
func storeFault(err error) exitError {
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if isUntrusted || errors.Is(err, distlock.ErrRefused) {
		return exitError{exitRefused, err}
	}
	return exitError{exitUnavailable, err}
}

// stderr hides passwords. The library's errors carry none, but a URL typed in the
// wrong place is quoted back as an unknown flag, command or scope.
type stderr struct{}

var secret = regexp.MustCompile(`(://(?:[^\s:/@]*:)?).*(@)|((?i)password=)[^\s"&]+`)

func (stderr) Write(p []byte) (int, error) {
	_, err := os.Stderr.Write(secret.ReplaceAll(p, []byte("$1$3***$2")))
	return len(p), err
}
