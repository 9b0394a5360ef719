package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
	"github.com/distlock/distlock/middleware/httplock"
)

// A keyFn is a guarded body, or a request for one.
type keyFn func(ctx context.Context, key int64) error

// withKey calls f with the key that a request spells as text.
func (f keyFn) withKey(ctx context.Context, text string) error {
	key, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return err
	}
	return f(ctx, key)
}

// serve puts body behind a server on a loopback socket, and returns a client's
// call. distlock guards it with its own middleware, and a peer is called by hand.
func serve(w workload, lock locker, body keyFn) (request func(key int64) error, stop func() error, err error) {
	handle := body
	if lock.own == nil {
		handle = func(ctx context.Context, key int64) error {
			return lock.do(ctx, key, func(ctx context.Context) error { return body(ctx, key) })
		}
	}
	if w.Via == overGRPC {
		return serveGRPC(w, lock, handle)
	}
	request, stop = serveHTTP(w, lock, handle)
	return request, stop, nil
}

func serveHTTP(w workload, lock locker, handle keyFn) (request func(int64) error, stop func() error) {
	var buy http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := handle.withKey(r.Context(), r.PathValue("id")); {
		case errors.Is(err, errTimeout):
			w.WriteHeader(http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			fmt.Fprintln(w, "sold")
		}
	})
	if lock.own != nil {
		buy = httplock.Guard(lock.own, keyfunc.Of(scope, keyfunc.Path("id")), w.options()...)(buy)
	}
	mux := http.NewServeMux()
	mux.Handle("POST /buy/{id}", buy)
	server := httptest.NewServer(mux)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: poolSize}}

	return func(key int64) error {
		resp, err := client.Post(server.URL+"/buy/"+strconv.FormatInt(key, 10), "", nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		switch resp.StatusCode {
		case http.StatusOK:
			return err
		case http.StatusConflict:
			return errTimeout
		}
		return fmt.Errorf("%s: %s", resp.Status, answer)
	}, func() error { server.Close(); return nil }
}

// shop borrows the health service, whose request is one string, so that the
// benchmark needs no generated code.
type shop struct {
	healthpb.UnimplementedHealthServer
	handle keyFn
}

func (s shop) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	err := s.handle.withKey(ctx, req.GetService())
	if errors.Is(err, errTimeout) {
		err = status.Error(codes.Aborted, "busy")
	}
	return &healthpb.HealthCheckResponse{}, err
}

func serveGRPC(w workload, lock locker, handle keyFn) (request func(int64) error, stop func() error, err error) {
	var options []grpc.ServerOption
	if lock.own != nil {
		key := keyfunc.Of(scope, keyfunc.Field((*healthpb.HealthCheckRequest).GetService))
		options = append(options, grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(lock.own,
			grpclock.Method(healthpb.Health_Check_FullMethodName, key, w.options()...))))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	server := grpc.NewServer(options...)
	healthpb.RegisterHealthServer(server, shop{handle: handle})
	go server.Serve(listener) //nolint:errcheck // the requests fail if it does
	client := healthpb.NewHealthClient(conn)

	return func(key int64) error {
		_, err := client.Check(context.Background(), &healthpb.HealthCheckRequest{Service: strconv.FormatInt(key, 10)})
		if status.Code(err) == codes.Aborted {
			return errTimeout
		}
		return err
	}, func() error { defer server.Stop(); return conn.Close() }, nil
}
