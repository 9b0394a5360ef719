package redislock

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// isReply reports whether err came from a server that is there and talking.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func isUnknownCommand(err error) bool {
	return redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "unknown subcommand") || redis.HasErrorPrefix(err, "Unknown subcommand")
}

// isDenied reports whether the server will never run a command for this user.
func isDenied(err error) bool { return redis.IsPermissionError(err) || isUnknownCommand(err) }

func isRefusal(err error) bool { return errors.Is(err, driver.ErrRefused) }

// isMigrating reports whether a key's slot is on its way to another master.
func isMigrating(err error) bool {
	return redis.HasErrorPrefix(err, "ASK") || redis.HasErrorPrefix(err, "TRYAGAIN")
}

func isRedirection(err error) bool { return isMigrating(err) || redis.HasErrorPrefix(err, "MOVED") }

// isCrossSlot knows the words of Redis and of the hosted proxies.
func isCrossSlot(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "CROSSSLOT") || strings.Contains(err.Error(), "same slot"))
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

// classify marks the errors that trying again cannot mend.
func classify(err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	// Redis quotes an unknown command's arguments, which for AUTH is a password.
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	lasting := []string{"WRONGTYPE", "The user executing the script", "ACL failure", "DB index is out of range", "cluster support disabled"}
	if isDenied(err) || redis.IsAuthError(err) || slices.ContainsFunc(lasting, func(phrase string) bool { return strings.Contains(text, phrase) }) {
		return fmt.Errorf("%w by Redis: %s", driver.ErrRefused, text)
	}
	return err
}

// explainedError is the failure of a new connection, with its likely cause.
type explainedError struct {
	error
	likely string
}

func (e explainedError) Error() string { return e.error.Error() + " (" + e.likely + ")" }
func (e explainedError) Unwrap() error { return e.error }

// explain adds the likely cause where a new connection has failed without giving one.
func explain(err error, secure bool) error {
	_, explained := errors.AsType[explainedError](err)
	const hangUps = "the server hung up: it may be at maxclients, or be a proxy such as twemproxy, which lacks commands that locks need"
	switch {
	case explained:
		return err
	case isHangUp(err) && secure:
		return explainedError{err, hangUps + ", or want a client certificate"}
	case isHangUp(err):
		return explainedError{err, hangUps + ", or want TLS, with rediss://"}
	case secure && isTimeout(err):
		return explainedError{err, "the server may be unreachable, or its port may not speak TLS: then use redis://"}
	}
	return err
}

// isRefusedConnection reports whether a host is there, with nothing on the port.
func isRefusedConnection(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
