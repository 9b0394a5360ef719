package fault

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/keyfunc"
)

// Log writes at most a line a second at each level, since these faults strike
// every request, and an outage must not hide a mistake.
type Log struct{ lastWarning, lastError atomic.Int64 }

// ReportSuccess logs what was kept from a client whose handler succeeded under Once: a
// loss, or a missing record. Each may need looking into, so none is left out.
func ReportSuccess(ctx context.Context, logger *slog.Logger, route string, err error) {
	logger.WarnContext(ctx, "distlock: a request succeeded, and a duplicate of it may have run or may yet", "route", route, "error", err)
}

// Report logs a mistake or an outage met by the given route or method. Other
// errors are routine, or are logged by the Locker.
func (l *Log) Report(ctx context.Context, logger *slog.Logger, route string, err error) {
	var message string
	level, last := slog.LevelError, &l.lastError
	switch KindOf(err) {
	case Mistake:
		message = "distlock: a guard is miswired, which is a mistake in the program"
	case Refused:
		message = "distlock: the store refuses to lock, and requests will fail until that is mended"
	case Unavailable, NestedUnavailable, ShuttingDown:
		level, last, message = slog.LevelWarn, &l.lastWarning, "distlock: requests are being refused because locks are unavailable"
	default:
		return
	}
	if now := time.Now().Unix(); last.Swap(now) == now {
		return
	}
	details := []any{"route", route, "error", err}
	if panicked, ok := errors.AsType[*keyfunc.PanicError](err); ok {
		details = append(details, "panic", fmt.Sprint(panicked.Value), "stack", string(panicked.Stack))
	}
	logger.Log(ctx, level, message, details...)
}
