package frameworks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

// BuyProcedure stands in for generated code, as do the types below.
const BuyProcedure = "/shop.v1.Shop/Buy"

type (
	// BuyRequest carries a product's id.
	BuyRequest = connect.Request[wrapperspb.StringValue]
	// BuyResponse carries a receipt.
	BuyResponse = connect.Response[wrapperspb.StringValue]
)

// ConnectRoutes guards a method, which already has the shape that Wrap takes.
func ConnectRoutes(locks *distlock.Locker, buy func(context.Context, *BuyRequest) (*BuyResponse, error)) http.Handler {
	perProduct := keyfunc.Of("stock", keyfunc.Field(func(r *BuyRequest) string { return r.Msg.GetValue() }))
	return WithinWriteTimeout(connect.NewUnaryHandler(BuyProcedure, distlock.Wrap(locks, perProduct, buy),
		connect.WithInterceptors(ConnectCodes(locks.Logger()))))
}

// WithinWriteTimeout ends a request's context when the server can no longer answer
// it. On HTTP/1.1 a call would otherwise leave the queue and run unheard.
func WithinWriteTimeout(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if server, _ := r.Context().Value(http.ServerContextKey).(*http.Server); server != nil && server.WriteTimeout > 0 {
			ctx, cancel := context.WithTimeout(r.Context(), server.WriteTimeout)
			defer cancel()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

// ConnectCodes gives a Locker's errors the codes that grpclock does. Their text may
// name the store, so it goes to the log and not to the client.
func ConnectCodes(logger *slog.Logger) connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, request)
			answer := connectError(err)
			if answer == nil {
				return response, err
			}
			if code := answer.Code(); code != connect.CodeAborted && code != connect.CodeInvalidArgument {
				logCause(ctx, logger.With("procedure", request.Spec().Procedure), err)
			}
			return nil, answer
		}
	}
}

// connectError returns nil for an error that is the handler's own.
func connectError(err error) *connect.Error {
	_, hasCode := errors.AsType[*connect.Error](err)
	switch nested, isNested := errors.AsType[*distlock.NestedError](err); {
	case errors.Is(err, distlock.ErrLost):
		return afterRunning(connect.CodeUnknown, "the lock was lost while the call ran")
	case hasCode:
		return nil
	case errors.Is(err, keyfunc.ErrMiswired), errors.Is(err, distlock.ErrInvalidOption), errors.Is(err, distlock.ErrUpgrade):
		return connect.NewError(connect.CodeInternal, errors.New("the method's guard is miswired"))
	case isNested && errors.Is(nested.Refusal, distlock.ErrBusy):
		return afterRunning(connect.CodeAborted, "a resource was busy after the call had begun")
	case isNested:
		return afterRunning(connect.CodeUnknown, "a lock was refused after the call had begun")
	case errors.Is(err, distlock.ErrInvalidKey):
		return connect.NewError(connect.CodeInvalidArgument, err)
	case errors.Is(err, distlock.ErrBusy):
		return connect.NewError(connect.CodeAborted, distlock.ErrBusy)
	case errors.Is(err, distlock.ErrRefused):
		return connect.NewError(connect.CodeInternal, distlock.ErrRefused)
	case errors.Is(err, distlock.ErrShutdown):
		return connect.NewError(connect.CodeUnavailable, distlock.ErrShutdown)
	case errors.Is(err, distlock.ErrUnavailable):
		return connect.NewError(connect.CodeUnavailable, distlock.ErrUnavailable)
	}
	return nil
}

// afterRunning is the error of a call whose handler ran, and must not be repeated.
func afterRunning(code connect.Code, what string) *connect.Error {
	err := connect.NewError(code, fmt.Errorf("%s, so part of it may have taken effect", what))
	err.Meta().Set("Grpc-Retry-Pushback-Ms", "-1")
	return err
}

func logCause(ctx context.Context, logger *slog.Logger, err error) {
	if panicked, ok := errors.AsType[*keyfunc.PanicError](err); ok {
		logger = logger.With("panic", fmt.Sprint(panicked.Value), "stack", string(panicked.Stack))
	}
	logger.ErrorContext(ctx, "a guarded call failed", "error", err)
}
