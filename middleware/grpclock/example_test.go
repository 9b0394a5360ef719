package grpclock_test

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
)

func ExampleUnaryServerInterceptor() {
	const check = grpc_health_v1.Health_Check_FullMethodName
	perService := keyfunc.Of("probe", keyfunc.Field((*grpc_health_v1.HealthCheckRequest).GetService))
	intercept := grpclock.UnaryServerInterceptor(distlock.New(memlock.New()), grpclock.Method(check, perService))

	// A server does this, given grpc.ChainUnaryInterceptor(intercept).
	fmt.Println(intercept(context.Background(), &grpc_health_v1.HealthCheckRequest{Service: "shop"}, &grpc.UnaryServerInfo{FullMethod: check},
		func(ctx context.Context, _ any) (any, error) { return "ran under the lock", distlock.Check(ctx) }))
	// Output: ran under the lock <nil>
}

func ExampleStreamServerInterceptor() {
	perService := keyfunc.Of("watch", keyfunc.Field((*grpc_health_v1.HealthCheckRequest).GetService))
	server := grpc.NewServer(grpc.ChainStreamInterceptor(grpclock.StreamServerInterceptor(distlock.New(memlock.New()),
		grpclock.Method(grpc_health_v1.Health_Watch_FullMethodName, perService, distlock.MaxHolders(10)))))
	defer server.Stop()
	// Output:
}

func ExampleMethod() {
	defer func() { fmt.Println(recover()) }()
	grpclock.Method("/grpc.health.v1.Health/check", keyfunc.Fixed[any](distlock.Name("probe")))
	// Output: distlock: grpclock cannot guard "/grpc.health.v1.Health/check": grpc.health.v1.Health has no method check
}

func ExampleMetadata() {
	const Tenant distlock.Scope = "tenant"
	key := keyfunc.Of(Tenant, grpclock.Metadata[any]("x-tenant"))

	ctx := metadata.NewIncomingContext(context.Background(), metadata.Pairs("x-tenant", "7"))
	fmt.Println(key(ctx, nil) == Tenant.Key(7))
	// Output: true
}

func ExampleOnError() {
	const check = grpc_health_v1.Health_Check_FullMethodName
	intercept := grpclock.UnaryServerInterceptor(distlock.New(memlock.New()),
		grpclock.Method(check, keyfunc.Of("tenant", grpclock.Metadata[any]("x-tenant"))),
		grpclock.OnError(func(_ context.Context, err error) error {
			if errors.Is(err, distlock.ErrInvalidKey) {
				return status.Error(codes.Unauthenticated, "who are you?")
			}
			return grpclock.Status(err).Err()
		}))

	_, err := intercept(context.Background(), &grpc_health_v1.HealthCheckRequest{}, &grpc.UnaryServerInfo{FullMethod: check}, nil)
	fmt.Println(err)
	// Output: rpc error: code = Unauthenticated desc = who are you?
}

func ExampleStatus() {
	fmt.Println(grpclock.Status(distlock.ErrBusy).Code())
	// Output: Aborted
}
