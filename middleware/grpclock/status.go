package grpclock

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/internal/fault"
)

const (
	retryDelay = time.Second
	// pushbackTrailer is what clients' retry policies obey. They ignore RetryInfo.
	pushbackTrailer = "grpc-retry-pushback-ms"
)

// Status returns the gRPC status for an error from a Locker:
//
//	InvalidArgument             the key is invalid
//	Aborted, with RetryInfo     the lock is busy
//	Unavailable                 the store is down, or the Locker is shut down
//	Canceled, DeadlineExceeded  the call's context ended
//	Unknown                     the lock was lost while the handler ran
//	Internal                    the program has a mistake
//
// Only an invalid key's reason is quoted: no other error's text reaches the
// client. An error that already has a status keeps it, unless the lock was lost.
func Status(err error) *status.Status {
	if errors.Is(err, distlock.ErrLost) {
		return status.New(codes.Unknown, "distlock: the lock was lost while the call ran, so it may or may not have taken effect")
	}
	switch own, hasStatus := status.FromError(err); {
	case fault.IsMistake(err):
		return status.New(codes.Internal, "distlock: the method's guard is miswired")
	case errors.Is(err, distlock.ErrInvalidKey):
		return status.Newf(codes.InvalidArgument, "%.400s", err)
	case errors.Is(err, distlock.ErrBusy):
		busy := status.New(codes.Aborted, "distlock: another call is using this resource, and this one was not run")
		busy, _ = busy.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}) // fails only for codes.OK
		return busy
	case errors.Is(err, distlock.ErrUnavailable):
		return status.New(codes.Unavailable, "distlock: the lock service is unavailable, and the call was not run")
	case hasStatus:
		return own
	case errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(context.DeadlineExceeded)
	case errors.Is(err, context.Canceled):
		return status.FromContextError(context.Canceled)
	}
	return status.New(codes.Unknown, "distlock: the call failed after it had begun")
}

// statusError shows clients only a status, while the interceptors around this one
// can still match the cause.
type statusError struct{ cause error }

func (e statusError) Error() string { return e.GRPCStatus().String() }
func (e statusError) Unwrap() error { return e.cause }

func (e statusError) GRPCStatus() *status.Status { return Status(e.cause) }

// setPushback tells a client's retry policy when to call again, or not to.
func setPushback(ctx context.Context, ran bool, err error) {
	var delay int64
	switch {
	case ran:
		delay = -1
	case errors.Is(err, distlock.ErrBusy):
		delay = retryDelay.Milliseconds()
	default:
		return
	}
	// It fails only outside a server, or if the client has gone.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackTrailer, strconv.FormatInt(delay, 10)))
}

// isBareRefusal reports whether a handler returned a nested call's refusal with no
// status. gRPC would send its text, which may name the store's address. It goes by
// that text, since a refusal that has passed through another Do no longer matches.
func isBareRefusal(err error) bool {
	if _, hasStatus := status.FromError(err); hasStatus {
		return false
	}
	return slices.ContainsFunc([]error{distlock.ErrBusy, distlock.ErrUnavailable, distlock.ErrUpgrade}, func(refusal error) bool {
		return errors.Is(err, refusal) || strings.Contains(err.Error(), refusal.Error())
	})
}
