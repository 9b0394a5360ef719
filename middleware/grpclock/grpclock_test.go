package grpclock_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
)

const (
	stock distlock.Scope = "stock"

	unary        = pb.TestService_UnaryCall_FullMethodName
	serverStream = pb.TestService_StreamingOutputCall_FullMethodName
	clientStream = pb.TestService_StreamingInputCall_FullMethodName
	bidi         = pb.TestService_FullDuplexCall_FullMethodName
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// withID is any request of the test service. Its payload stands for a product's id.
type withID interface{ GetPayload() *pb.Payload }

func byField() distlock.KeyFunc[withID] {
	return keyfunc.Of(stock, keyfunc.Field(func(r withID) []byte { return r.GetPayload().GetBody() }))
}

func byMetadata() distlock.KeyFunc[any] { return keyfunc.Of(stock, grpclock.Metadata[any]("Product")) }

// service echoes payloads, and runs work once for each call.
type service struct {
	pb.UnimplementedTestServiceServer
	work func(context.Context) error
}

func (s service) EmptyCall(ctx context.Context, in *pb.Empty) (*pb.Empty, error) {
	return in, s.work(ctx)
}

func (s service) UnaryCall(ctx context.Context, in *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: in.GetPayload()}, s.work(ctx)
}

func (s service) StreamingOutputCall(in *pb.StreamingOutputCallRequest, out pb.TestService_StreamingOutputCallServer) error {
	if err := s.work(out.Context()); err != nil {
		return err
	}
	return out.Send(&pb.StreamingOutputCallResponse{Payload: in.GetPayload()})
}

func (s service) StreamingInputCall(in pb.TestService_StreamingInputCallServer) error {
	if err := in.SendAndClose(&pb.StreamingInputCallResponse{}); err != nil {
		return err
	}
	return s.work(in.Context())
}

func (s service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	if err := s.work(stream.Context()); err != nil {
		return err
	}
	in, err := stream.Recv()
	if err != nil {
		return err
	}
	return stream.Send(&pb.StreamingOutputCallResponse{Payload: in.GetPayload()})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// retryUnknown would repeat a call that ends in Unknown, unless the server pushes back.
//
// It leaves out UNAVAILABLE, which has no pushback. When a stream's last attempt is
// refused before grpc-go has sent its messages again, the client gets "max retries
// exhausted" around the send's io.EOF, and not the status.
const retryUnknown = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s",
	"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNKNOWN"]}}]}`

func dial(tb testing.TB, work func(context.Context) error, opts ...grpc.ServerOption) *grpc.ClientConn {
	tb.Helper()
	server, listener := grpc.NewServer(opts...), must(net.Listen("tcp", "127.0.0.1:0"))
	pb.RegisterTestServiceServer(server, service{work: work})
	go func() { _ = server.Serve(listener) }()
	conn := must(grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(retryUnknown)))
	tb.Cleanup(func() { _ = conn.Close(); server.GracefulStop() })
	return conn
}

// rig is a server with a guard on a method of each kind.
type rig struct {
	*distlock.Locker
	store *memlock.Backend
	conn  *grpc.ClientConn
	runs  atomic.Int32
}

func forEachKind(t *testing.T, work func(context.Context, *rig) error, test func(*testing.T, *rig, string)) {
	t.Helper()
	for _, method := range []string{unary, serverStream, clientStream, bidi} {
		t.Run(method[strings.LastIndex(method, "/")+1:], func(t *testing.T) {
			g, once := &rig{store: memlock.New()}, distlock.Wait(0)
			g.Locker = distlock.New(g.store, distlock.Logger(slog.New(slog.DiscardHandler)))
			g.conn = dial(t, func(ctx context.Context) error { g.runs.Add(1); return work(ctx, g) },
				grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(g.Locker, grpclock.Method(unary, byField(), once))),
				grpc.StreamInterceptor(grpclock.StreamServerInterceptor(g.Locker, grpclock.Method(serverStream, byField(), once),
					grpclock.Method(clientStream, byMetadata(), once), grpclock.Method(bidi, byMetadata(), once))))
			test(t, g, method)
		})
	}
}

type reply struct {
	*status.Status
	echo, pushback string
}

// reason returns the reason in the status's ErrorInfo.
func (got reply) reason() string {
	for _, detail := range got.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "distlock" {
			return info.GetReason()
		}
	}
	return ""
}

// call sends id as both payload and metadata. On the wire, a call of any kind is a stream.
func (g *rig) call(t *testing.T, method, id string) (got reply) {
	t.Helper()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "product", id)
	stream := must(g.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, method))
	_ = stream.SendMsg(&pb.SimpleRequest{Payload: &pb.Payload{Body: []byte(id)}}) // RecvMsg has any error
	_ = stream.CloseSend()
	for {
		var resp pb.SimpleResponse
		err := stream.RecvMsg(&resp)
		if err == nil {
			got.echo = string(resp.GetPayload().GetBody())
			continue
		}
		if err != io.EOF { //nolint:errorlint // a wrapped io.EOF is a failure
			got.Status = status.Convert(err)
		}
		got.pushback = strings.Join(stream.Trailer()["grpc-retry-pushback-ms"], ",")
		return got
	}
}

func (got reply) expect(t *testing.T, code codes.Code, pushback string) {
	t.Helper()
	if got.Code() != code || got.pushback != pushback {
		t.Errorf("got %v with pushback %q, want %v with %q", got.Status, got.pushback, code, pushback)
	}
}

func holds42(ctx context.Context, _ *rig) error {
	_, err := distlock.Token(ctx, stock.Key(42))
	return err
}

func TestTheHandlerGetsItsRequestAndItsLock(t *testing.T) {
	forEachKind(t, holds42, func(t *testing.T, g *rig, method string) {
		for range 2 { // the second does not wait, so the first was released in time
			got := g.call(t, method, "042")
			if got.expect(t, codes.OK, ""); got.echo != "042" && method != clientStream {
				t.Errorf("the handler received %q", got.echo)
			}
		}
	})
}

func TestEachRefusalHasItsStatus(t *testing.T) {
	forEachKind(t, holds42, func(t *testing.T, g *rig, method string) {
		g.call(t, method, "").expect(t, codes.InvalidArgument, "")

		lock := must(g.Acquire(t.Context(), stock.Key(42)))
		busy := g.call(t, method, "42")
		busy.expect(t, codes.Aborted, "1000")
		if info, _ := busy.Details()[0].(*errdetails.RetryInfo); info.GetRetryDelay().GetSeconds() != 1 {
			t.Errorf("the details are %v", busy.Details())
		}
		_ = lock.Release()

		g.store.SetDown(true)
		down := g.call(t, method, "42")
		down.expect(t, codes.Unavailable, "")

		_ = g.Shutdown(t.Context())
		stopped := g.call(t, method, "42")
		stopped.expect(t, codes.Unavailable, "")

		if got := fmt.Sprint([]string{busy.reason(), down.reason(), stopped.reason()}); got != "[BUSY UNAVAILABLE SHUTTING_DOWN]" {
			t.Errorf("the reasons are %s", got)
		}
		if g.runs.Load() != 0 {
			t.Error("the handler ran")
		}
	})
}

func TestALossReplacesASuccessAndIsNotRetried(t *testing.T) {
	lose := func(_ context.Context, g *rig) error { g.store.LoseAll(); return nil }
	forEachKind(t, lose, func(t *testing.T, g *rig, method string) {
		got := g.call(t, method, "42")
		if got.expect(t, codes.Unknown, "-1"); got.echo != "" || g.runs.Load() != 1 {
			t.Errorf("%d runs answered %q", g.runs.Load(), got.echo)
		}
	})
}

func TestANestedRefusalIsNeitherQuotedNorRetried(t *testing.T) {
	refuse := func(context.Context, *rig) error { return fmt.Errorf("%w: 192.0.2.1:6379", distlock.ErrUnavailable) }
	forEachKind(t, refuse, func(t *testing.T, g *rig, method string) {
		got := g.call(t, method, "42")
		if got.expect(t, codes.Unknown, "-1"); strings.Contains(got.Message(), "192.0.2.1") || g.runs.Load() != 1 {
			t.Errorf("%d runs answered %q", g.runs.Load(), got.Message())
		}
	})
}

func TestANestedBusyIsAbortedAndNotRetried(t *testing.T) {
	for depth := range 3 {
		var nest func(ctx context.Context, g *rig, depth int) error
		nest = func(ctx context.Context, g *rig, depth int) error {
			if depth == 0 {
				return fmt.Errorf("secret: %w", g.Do(ctx, stock.Key(7), distlock.Check, distlock.Wait(0)))
			}
			return g.Do(ctx, stock.Key(42), func(ctx context.Context) error { return nest(ctx, g, depth-1) })
		}
		forEachKind(t, func(ctx context.Context, g *rig) error { return nest(ctx, g, depth) }, func(t *testing.T, g *rig, method string) {
			lock := must(g.Acquire(t.Context(), stock.Key(7)))
			defer func() { _ = lock.Release() }()
			got := g.call(t, method, "42")
			got.expect(t, codes.Aborted, "-1")
			if got.reason() != "NESTED_BUSY" || len(got.Details()) != 1 || strings.Contains(got.Message(), "secret") {
				t.Errorf("got %v with %v", got.Status, got.Details())
			}
		})
	}
}

func TestAnErrorThatOnlyReadsLikeARefusalPassesThrough(t *testing.T) {
	text := `no book is called "` + distlock.ErrBusy.Error() + `"`
	forEachKind(t, func(context.Context, *rig) error { return errors.New(text) }, func(t *testing.T, g *rig, method string) {
		g.conn = must(grpc.NewClient(g.conn.Target(), grpc.WithTransportCredentials(insecure.NewCredentials()))) // no retries
		defer g.conn.Close()
		got := g.call(t, method, "42")
		if got.expect(t, codes.Unknown, ""); got.Message() != text {
			t.Errorf("the message is %q", got.Message())
		}
	})
}

func TestAKeyThatPanicsIsLoggedAndNotQuoted(t *testing.T) {
	user := func(ctx context.Context) string { return metadata.ValueFromIncomingContext(ctx, "user")[0] }
	for _, key := range []distlock.KeyFunc[any]{
		keyfunc.Of(stock, func(ctx context.Context, _ any) (any, error) { return user(ctx), nil }),
		func(ctx context.Context, _ any) distlock.Key { return stock.Key(user(ctx)) },
	} {
		for _, method := range []string{unary, serverStream, bidi} {
			logged := make(lines, 1)
			locks := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(logged, nil))))
			g := &rig{conn: dial(t, func(context.Context) error { t.Error("the handler ran"); return nil },
				grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(locks, grpclock.Method(unary, key))),
				grpc.StreamInterceptor(grpclock.StreamServerInterceptor(locks, grpclock.Method(serverStream, key), grpclock.Method(bidi, key))))}
			got := g.call(t, method, "42")
			if got.expect(t, codes.Internal, ""); strings.Contains(got.Message(), "index") {
				t.Errorf("the message is %q", got.Message())
			}
			if len(logged) == 0 || !strings.Contains(<-logged, "index out of range") {
				t.Error("the panic was not logged")
			}
		}
	}
}

// lines is a log that a server's goroutine may write.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestTheHandlersOwnErrorAndOtherMethodsPassThrough(t *testing.T) {
	fail := func(context.Context, *rig) error { return status.Error(codes.NotFound, "no such product") }
	forEachKind(t, fail, func(t *testing.T, g *rig, method string) {
		g.call(t, method, "42").expect(t, codes.NotFound, "")
		g.store.SetDown(true)
		g.call(t, pb.TestService_EmptyCall_FullMethodName, "").expect(t, codes.NotFound, "")
		g.call(t, pb.TestService_HalfDuplexCall_FullMethodName, "").expect(t, codes.Unimplemented, "")
	})
}

func TestStatusQuotesOnlyAnInvalidKeysReason(t *testing.T) {
	for kind, want := range map[error]codes.Code{
		distlock.ErrInvalidKey: codes.InvalidArgument, distlock.ErrBusy: codes.Aborted, distlock.ErrUnavailable: codes.Unavailable,
		context.Canceled: codes.Canceled, context.DeadlineExceeded: codes.DeadlineExceeded, distlock.ErrLost: codes.Unknown,
		distlock.ErrUpgrade: codes.Internal, distlock.ErrInvalidOption: codes.Internal, io.EOF: codes.Unknown,
		distlock.InvalidKey(keyfunc.ErrMiswired).Err():             codes.Internal,
		errors.Join(distlock.ErrUnavailable, distlock.ErrRefused):  codes.Internal,
		errors.Join(distlock.ErrUnavailable, distlock.ErrShutdown): codes.Unavailable,
		&distlock.NestedError{Refusal: distlock.ErrBusy}:           codes.Aborted,
		&distlock.NestedError{Refusal: distlock.ErrInvalidKey}:     codes.Unknown,
	} {
		got := grpclock.Status(fmt.Errorf("%w: secret", kind))
		if got.Code() != want || strings.Contains(got.Message(), "secret") != (want == codes.InvalidArgument) {
			t.Errorf("%v gave %v, want %v", kind, got, want)
		}
	}
}

func TestAHandWrittenServiceIsGuardedWithAWarning(t *testing.T) {
	var log bytes.Buffer
	locks := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	intercept := grpclock.UnaryServerInterceptor(locks, grpclock.Method("own.Shop/Buy", keyfunc.Of(stock, keyfunc.Field(func(id int) int { return id }))))
	call := func(req any) error {
		_, err := intercept(t.Context(), req, &grpc.UnaryServerInfo{FullMethod: "/own.Shop/Buy"},
			func(ctx context.Context, _ any) (any, error) { return req, holds42(ctx, nil) })
		return err
	}
	if err := call(42); err != nil || !strings.Contains(log.String(), "spelt right") {
		t.Errorf("got %v, and the log is %q", err, &log)
	}
	if err := call("42"); status.Code(err) != codes.Internal || !errors.Is(err, keyfunc.ErrMiswired) || !strings.Contains(log.String(), "the request is a string") {
		t.Errorf("got %v, and the log is %q", err, &log)
	}
}

func TestMistakesPanicAtWiring(t *testing.T) {
	locks := distlock.New(memlock.New())
	both := keyfunc.Of(stock, grpclock.Metadata[withID]("tenant"), keyfunc.Field(func(withID) int { return 1 }))
	simple := keyfunc.Of(stock, keyfunc.Field((*pb.SimpleRequest).GetResponseSize))
	for want, wire := range map[string]func(){
		"has no method unaryCall":       func() { grpclock.Method("/grpc.testing.TestService/unaryCall", byField()) },
		"no service grpc.testing.Test:": func() { grpclock.Method("/grpc.testing.Test/UnaryCall", byField()) },
		"no service TestService:":       func() { grpclock.Method("/TestService/UnaryCall", simple) },
		"/package.Service/Method":       func() { grpclock.Method("UnaryCall", byField()) },
		"it takes a *grpc_testing.Stre": func() { grpclock.Method(serverStream, simple) },
		"it takes a *grpc_testing.Empt": func() { grpclock.Method(pb.TestService_EmptyCall_FullMethodName, byField()) },
		"key it on grpclock.Metadata":   func() { grpclock.Method(bidi, both) },
		"key is nil":                    func() { grpclock.Method[any](unary, nil) },
		"negative":                      func() { grpclock.Method(unary, simple, distlock.Wait(-1)) },
		"to StreamServerInterceptor":    func() { grpclock.UnaryServerInterceptor(locks, grpclock.Method(bidi, byMetadata())) },
		"to UnaryServerInterceptor":     func() { grpclock.StreamServerInterceptor(locks, grpclock.Method(unary, simple)) },
		"needs a Locker":                func() { grpclock.UnaryServerInterceptor(nil) },
		"named twice": func() {
			grpclock.UnaryServerInterceptor(locks, grpclock.Method(unary, simple), grpclock.Method(unary[1:], simple))
		},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "distlock:") || !strings.Contains(got, want) {
					t.Errorf("the panic was %s", got)
				}
			}()
			wire()
		})
	}
}

// Such a key would lock id 0 for every stream, or panic in the server at the first.
func TestAHandWrittenKeyMayNotReadTheMessageOfAClientStream(t *testing.T) {
	type request = *pb.StreamingOutputCallRequest
	var calls int
	for name, c := range map[string]struct {
		id      func(context.Context, request) any
		refused bool
	}{
		"getter":        {func(_ context.Context, r request) any { return r.GetResponseType() }, true},
		"nested getter": {func(_ context.Context, r request) any { return r.GetResponseStatus().GetCode() }, true},
		"bytes":         {func(_ context.Context, r request) any { return r.GetPayload().GetBody() }, true},
		"element":       {func(_ context.Context, r request) any { return r.GetResponseParameters()[0].GetSize() }, true},
		"constant":      {func(context.Context, request) any { return 1 }, false},
		"counter":       {func(context.Context, request) any { calls++; return calls }, false},
		"context":       {func(ctx context.Context, _ request) any { return metadata.ValueFromIncomingContext(ctx, "id")[0] }, false},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if got := recover(); strings.Contains(fmt.Sprint(got), "key it on grpclock.Metadata") != c.refused {
					t.Errorf("the panic was %v", got)
				}
			}()
			grpclock.Method(bidi, func(ctx context.Context, r request) distlock.Key { return stock.Key(c.id(ctx, r)) })
		})
	}
}

func TestARefusalTwoCallsDeepIsNeitherQuotedNorRetried(t *testing.T) {
	refuse := func(ctx context.Context, g *rig) error {
		return g.Do(ctx, stock.Key(42), func(context.Context) error { return fmt.Errorf("%w: 192.0.2.1:6379", distlock.ErrUnavailable) })
	}
	forEachKind(t, refuse, func(t *testing.T, g *rig, method string) {
		got := g.call(t, method, "42")
		if got.expect(t, codes.Unknown, "-1"); strings.Contains(got.Message(), "192.0.2.1") || g.runs.Load() != 1 {
			t.Errorf("%d runs answered %q", g.runs.Load(), got.Message())
		}
	})
}

func TestTheCauseThatIsKeptFromTheClientIsLogged(t *testing.T) {
	var log bytes.Buffer
	locks := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	intercept := grpclock.UnaryServerInterceptor(locks, grpclock.Method(unary, keyfunc.Fixed[any](stock.Key(42))))
	_, err := intercept(t.Context(), &pb.SimpleRequest{}, &grpc.UnaryServerInfo{FullMethod: unary}, func(context.Context, any) (any, error) {
		return nil, fmt.Errorf("%w: 192.0.2.1:6379", distlock.ErrUnavailable)
	})
	if status.Code(err) != codes.Unknown || !strings.Contains(log.String(), "192.0.2.1") {
		t.Errorf("got %v, and the log is %q", err, &log)
	}
}
