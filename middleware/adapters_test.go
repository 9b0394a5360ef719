package middleware_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
	"github.com/distlock/distlock/middleware/httplock"
)

type (
	work = func(context.Context) error
	// caller asks for work under one lock per id. Its error is the one that the
	// transport's answer stands for.
	caller func(ctx context.Context, ids ...string) error
	// adapter guards work in one of the ways that a user can.
	adapter func(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller
)

func adapters() map[string]adapter {
	return map[string]adapter{
		"HTTP": overHTTP, "HTTP with a time-out": overTimedHTTP, "unary": overUnary, "stream": overStream,
		"Wrap": wrapped, "WrapArgs": wrappedArgs, "Do": direct,
	}
}

func identity(ids []string) []string { return ids }

func direct(_ *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	return func(ctx context.Context, ids ...string) error {
		return locks.Do(ctx, distlock.Each(stock, ids...), do, opts...)
	}
}

func wrapped(_ *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	return wrapWith(locks, keyfunc.Each(stock, keyfunc.Field(identity)), do, opts)
}

func wrapWith(locks *distlock.Locker, key distlock.KeyFunc[[]string], do work, opts []distlock.Option) caller {
	fn := distlock.Wrap(locks, key, func(ctx context.Context, _ []string) (int, error) { return 0, do(ctx) }, opts...)
	return func(ctx context.Context, ids ...string) error {
		_, err := fn(ctx, ids)
		return err
	}
}

func wrappedArgs(_ *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	return distlock.WrapArgs(locks, keyfunc.EachArg(stock, 0), func(ctx context.Context, _ ...string) error { return do(ctx) }, opts...)
}

func overHTTP(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	t.Helper()
	return postJSON(t, guardJSON(locks, do, opts))
}

func overTimedHTTP(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	t.Helper()
	return postJSON(t, http.TimeoutHandler(guardJSON(locks, do, opts), time.Minute, ""))
}

func guardJSON(locks *distlock.Locker, do work, opts []distlock.Option) http.Handler {
	return httplock.Guard(locks, keyfunc.Each(stock, keyfunc.JSON(identity)), opts...)(asHandler(do))
}

func asHandler(do work) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := do(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusTeapot)
		}
	}
}

func postJSON(t *testing.T, handler http.Handler) caller {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return func(ctx context.Context, ids ...string) error { return post(ctx, server, "/", must(json.Marshal(ids))) }
}

func post(ctx context.Context, server *httptest.Server, path string, body []byte) error {
	resp, err := server.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, bytes.NewReader(body))))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode == http.StatusOK {
		return err
	}
	kinds := map[int]error{400: distlock.ErrInvalidKey, 409: distlock.ErrBusy, 503: distlock.ErrUnavailable, 500: distlock.ErrLost}
	return errors.Join(kinds[resp.StatusCode], fmt.Errorf("%s: %s", resp.Status, text))
}

type service struct {
	pb.UnimplementedTestServiceServer
	do work
}

func (s service) UnaryCall(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{}, s.do(ctx)
}

func (s service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, out pb.TestService_StreamingOutputCallServer) error {
	return s.do(out.Context())
}

type withPayload interface{ GetPayload() *pb.Payload }

func payload(ids []string) *pb.Payload { return &pb.Payload{Body: []byte(strings.Join(ids, ","))} }

func idsOf(r withPayload) []string { return strings.Split(string(r.GetPayload().GetBody()), ",") }

func dial(t *testing.T, locks *distlock.Locker, key distlock.KeyFunc[withPayload], do work, opts []distlock.Option) pb.TestServiceClient {
	t.Helper()
	server := grpc.NewServer(
		grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(locks, grpclock.Method(pb.TestService_UnaryCall_FullMethodName, key, opts...))),
		grpc.StreamInterceptor(grpclock.StreamServerInterceptor(locks, grpclock.Method(pb.TestService_StreamingOutputCall_FullMethodName, key, opts...))))
	pb.RegisterTestServiceServer(server, service{do: do})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close(); server.GracefulStop() })
	return pb.NewTestServiceClient(conn)
}

func overUnary(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	t.Helper()
	return callUnary(dial(t, locks, keyfunc.Each(stock, keyfunc.Field(idsOf)), do, opts))
}

func callUnary(client pb.TestServiceClient) caller {
	return func(ctx context.Context, ids ...string) error {
		_, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload(ids)})
		return fromStatus(err)
	}
}

func overStream(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
	t.Helper()
	return callStream(dial(t, locks, keyfunc.Each(stock, keyfunc.Field(idsOf)), do, opts))
}

func callStream(client pb.TestServiceClient) caller {
	return func(ctx context.Context, ids ...string) error {
		stream, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{Payload: payload(ids)})
		if err == nil {
			_, err = stream.Recv()
		}
		return fromStatus(err)
	}
}

func fromStatus(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	kinds := map[codes.Code]error{
		codes.InvalidArgument: distlock.ErrInvalidKey, codes.Aborted: distlock.ErrBusy, codes.Unavailable: distlock.ErrUnavailable,
		codes.Unknown: distlock.ErrLost, codes.Canceled: context.Canceled,
	}
	return errors.Join(kinds[status.Code(err)], err)
}
