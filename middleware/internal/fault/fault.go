// Package fault logs the errors whose text the adapters keep from clients.
package fault

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

// IsMistake reports whether err is the program's fault, which no retry will mend.
func IsMistake(err error) bool {
	return errors.Is(err, distlock.ErrInvalidOption) || errors.Is(err, distlock.ErrUpgrade) || errors.Is(err, keyfunc.ErrMiswired)
}

// Log writes at most a line a second, since these faults strike every request.
type Log struct{ last atomic.Int64 }

// Report logs a mistake or an outage met by the given route or method. Other
// errors are routine, or are logged by the Locker.
func (l *Log) Report(ctx context.Context, logger *slog.Logger, route string, err error) {
	level, message := slog.LevelWarn, "distlock: requests are being refused because locks are unavailable"
	if IsMistake(err) {
		level, message = slog.LevelError, "distlock: a guard is miswired, which is a mistake in the program"
	} else if !errors.Is(err, distlock.ErrUnavailable) {
		return
	}
	if now := time.Now().Unix(); l.last.Swap(now) != now {
		logger.Log(ctx, level, message, "route", route, "error", err)
	}
}
