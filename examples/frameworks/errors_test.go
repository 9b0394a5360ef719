package frameworks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/labstack/echo/v4"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
)

func TestConnectHasTheCodesOfGRPCAndQuotesOnlyAnInvalidKey(t *testing.T) {
	nested := func(err error) error { return &distlock.NestedError{Refusal: err} }
	for _, kind := range []error{
		distlock.ErrInvalidKey, distlock.ErrBusy, distlock.ErrUnavailable, distlock.ErrLost, distlock.ErrUpgrade, distlock.ErrInvalidOption,
		errors.Join(distlock.ErrUnavailable, distlock.ErrRefused), errors.Join(distlock.ErrUnavailable, distlock.ErrShutdown),
		distlock.InvalidKey(keyfunc.ErrMiswired).Err(),
		nested(distlock.ErrBusy), nested(distlock.ErrUnavailable), nested(distlock.ErrInvalidKey),
	} {
		got, want := connectError(fmt.Errorf("%w: secret", kind)), grpclock.Status(kind).Code()
		if int(got.Code()) != int(want) || strings.Contains(got.Message(), "secret") != (got.Code() == connect.CodeInvalidArgument) {
			t.Errorf("%v gave %v, want %v", kind, got, want)
		}
	}
}

// callConnect makes one call in each of connect's protocols that HTTP/1.1 carries.
func callConnect(t *testing.T, routes http.Handler, check func(*connect.Error)) {
	t.Helper()
	server := httptest.NewServer(routes)
	defer server.Close()
	for _, protocol := range []connect.ClientOption{connect.WithProtoJSON(), connect.WithGRPCWeb()} {
		client := connect.NewClient[wrapperspb.StringValue, wrapperspb.StringValue](server.Client(), server.URL+BuyProcedure, protocol)
		_, err := client.CallUnary(t.Context(), connect.NewRequest(wrapperspb.String("42")))
		failure, ok := errors.AsType[*connect.Error](err)
		if !ok {
			t.Fatalf("the call returned %v", err)
		}
		check(failure)
	}
}

func TestANestedBusyIsAConflictThatInvitesNoRetry(t *testing.T) {
	locks, ledger := quietLocker(memlock.New()), distlock.Name("ledger")
	lock := must(locks.Acquire(t.Context(), ledger))
	defer func() { _ = lock.Release() }()
	book := func(ctx context.Context) error { return locks.Do(ctx, ledger, distlock.Check, distlock.Wait(0)) }

	w := httptest.NewRecorder()
	EchoRoutes(locks, func(c echo.Context) error { return book(c.Request().Context()) }).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/buy/42", nil))
	if w.Code != http.StatusConflict || !strings.Contains(w.Body.String(), "nested_busy") || w.Header().Get("Retry-After") != "" {
		t.Errorf("echo answered %d %v %s", w.Code, w.Header(), w.Body)
	}

	callConnect(t, ConnectRoutes(locks, func(ctx context.Context, _ *BuyRequest) (*BuyResponse, error) { return nil, book(ctx) }), func(err *connect.Error) {
		if err.Code() != connect.CodeAborted || err.Meta().Get("grpc-retry-pushback-ms") != "-1" || strings.Contains(err.Message(), "ledger") {
			t.Errorf("connect answered %v with %v", err, err.Meta())
		}
	})
}

func TestConnectLogsAKeyThatPanicsAndDoesNotQuoteIt(t *testing.T) {
	var log bytes.Buffer
	key := keyfunc.Of("stock", keyfunc.Field(func(r *BuyRequest) string { return r.Header()["Tenant"][0] }))
	buy := distlock.Wrap(quietLocker(memlock.New()), key, func(context.Context, *BuyRequest) (*BuyResponse, error) { return nil, productError{} })
	routes := connect.NewUnaryHandler(BuyProcedure, buy, connect.WithInterceptors(ConnectCodes(slog.New(slog.NewTextHandler(&log, nil)))))
	callConnect(t, routes, func(err *connect.Error) {
		if err.Code() != connect.CodeInternal || strings.Contains(err.Message(), "index") {
			t.Errorf("the answer is %v", err)
		}
	})
	if !strings.Contains(log.String(), "index out of range") {
		t.Errorf("the log is %q", &log)
	}
}
