package main

import (
	"context"
	"log/slog"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/examples/grpc/shoppb"
)

// readiness is gRPC's health service. It tells a load balancer whether this instance
// could take a lock now.
type readiness struct {
	healthpb.UnimplementedHealthServer
	locks *distlock.Locker
}

func (r readiness) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if name := req.GetService(); name != "" && name != shoppb.Shop_ServiceDesc.ServiceName {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	state := healthpb.HealthCheckResponse_SERVING
	if err := r.locks.Ping(ctx); err != nil {
		slog.Warn("not ready", "error", err)
		state = healthpb.HealthCheckResponse_NOT_SERVING
	}
	return &healthpb.HealthCheckResponse{Status: state}, nil
}
