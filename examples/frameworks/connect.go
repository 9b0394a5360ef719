package frameworks

import (
	"context"
	"errors"
	"net/http"
	"strings"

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
	return connect.NewUnaryHandler(BuyProcedure, distlock.Wrap(locks, perProduct, buy),
		connect.WithInterceptors(connect.UnaryInterceptorFunc(ConnectCodes)))
}

// ConnectCodes gives a Locker's errors the codes that grpclock does, and keeps
// their text, which may name the store, from the client.
func ConnectCodes(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		switch response, err := next(ctx, request); {
		case errors.Is(err, distlock.ErrLost):
			return nil, connect.NewError(connect.CodeUnknown, distlock.ErrLost)
		case errors.Is(err, distlock.ErrBusy):
			return nil, connect.NewError(connect.CodeAborted, distlock.ErrBusy)
		case errors.Is(err, distlock.ErrUnavailable):
			return nil, connect.NewError(connect.CodeUnavailable, distlock.ErrUnavailable)
		case errors.Is(err, distlock.ErrInvalidKey):
			return nil, connect.NewError(connect.CodeInvalidArgument, err)
		case err != nil && strings.Contains(err.Error(), distlock.ErrUnavailable.Error()):
			// A nested call's refusal keeps only its text. The handler ran.
			return nil, connect.NewError(connect.CodeUnknown, distlock.ErrUnavailable)
		default:
			return response, err
		}
	}
}
