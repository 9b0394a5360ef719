package grpclock

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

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
//	Aborted                     a lock that a nested call needed was busy
//	AlreadyExists               under Once, the call must not be made again
//	Unavailable                 the store is down, or the Locker is shut down
//	Canceled, DeadlineExceeded  the call's context ended
//	Unknown                     the lock was lost while the handler ran, or a
//	                            nested call found no store
//	Internal                    the store refuses to lock, or the program has a mistake
//
// An ErrorInfo in the domain "distlock" tells apart the outcomes that share a code.
// Only an invalid key's reason is quoted: no other error's text reaches the
// client. Any other error that has a status keeps it.
func Status(err error) *status.Status {
	kind := fault.KindOf(err)
	switch kind {
	case fault.InvalidKey:
		return newStatus(kind, codes.InvalidArgument, fault.Reason(err))
	case fault.Busy:
		return newStatus(kind, codes.Aborted, "distlock: another call is using this resource, and this one was not run")
	case fault.NestedBusy:
		return newStatus(kind, codes.Aborted, "distlock: another call is using a resource that this one needed after it had begun, so part of it may have taken effect")
	case fault.Duplicate:
		return newStatus(kind, codes.AlreadyExists, "distlock: the same call has already succeeded, and this one was not run")
	case fault.NestedDuplicate:
		return newStatus(kind, codes.AlreadyExists, "distlock: a step of this call has already succeeded and was not run again, and other steps may have taken effect")
	case fault.NotRecorded:
		return newStatus(kind, codes.AlreadyExists, "distlock: the call, or a step of it, has taken effect: do not make it again, since a duplicate may not be refused")
	case fault.Unavailable:
		return newStatus(kind, codes.Unavailable, "distlock: the lock service is unavailable, and the call was not run")
	case fault.ShuttingDown:
		return newStatus(kind, codes.Unavailable, "distlock: this instance is shutting down, and the call was not run: another instance can take it")
	case fault.Refused:
		return newStatus(kind, codes.Internal, "distlock: the lock service refuses this server, and the call was not run: trying again will not help")
	case fault.Mistake:
		return newStatus(kind, codes.Internal, "distlock: the method's guard is miswired")
	case fault.NestedUnavailable:
		return newStatus(kind, codes.Unknown, "distlock: the lock service was unavailable after the call had begun, so part of it may have taken effect")
	case fault.Lost:
		return newStatus(kind, codes.Unknown, "distlock: the lock was lost while the call ran, so it may or may not have taken effect")
	default:
		return otherStatus(err)
	}
}

func newStatus(kind fault.Kind, code codes.Code, message string) *status.Status {
	var details []protoadapt.MessageV1
	if kind == fault.Busy {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)})
	}
	details = append(details, &errdetails.ErrorInfo{Domain: "distlock", Reason: strings.ToUpper(string(kind))})
	detailed, _ := status.New(code, message).WithDetails(details...) // fails only for codes.OK
	return detailed
}

func otherStatus(err error) *status.Status {
	switch own, hasStatus := status.FromError(err); {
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
	case ran, fault.KindOf(err) == fault.Duplicate:
		delay = -1
	case fault.KindOf(err) == fault.Busy:
		delay = retryDelay.Milliseconds()
	default:
		return
	}
	// It fails only outside a server, or if the client has gone.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackTrailer, strconv.FormatInt(delay, 10)))
}

// isHandlersOwn reports whether the error of a call whose handler ran is for the
// client as it is. A loss is not. Nor is a nested call's error with no status:
// gRPC would send its text, which may name the store's address.
func isHandlersOwn(err error) bool {
	switch fault.KindOf(err) {
	case fault.Lost:
		return false
	case fault.NestedBusy, fault.NestedDuplicate, fault.NestedUnavailable, fault.NotRecorded, fault.Mistake:
		_, hasStatus := status.FromError(err)
		return hasStatus
	default:
		return true
	}
}
