package grpclock_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
)

// BenchmarkUnary echoes a payload over a real socket, with a new key for each call.
func BenchmarkUnary(b *testing.B) {
	guard := grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(distlock.New(memlock.New()),
		grpclock.Method(unary, keyfunc.Of(stock, keyfunc.Field((*pb.SimpleRequest).GetResponseSize)))))
	for _, size := range []int{16, 64 << 10} {
		run := func(name string, opts ...grpc.ServerOption) {
			b.Run(fmt.Sprintf("payload=%d/%s", size, name), func(b *testing.B) {
				client := pb.NewTestServiceClient(dial(b, func(context.Context) error { return nil }, opts...))
				payload := &pb.Payload{Body: make([]byte, size)}
				var id atomic.Int32
				b.ReportAllocs()
				b.SetParallelism(8)
				b.RunParallel(func(p *testing.PB) {
					for p.Next() {
						must(client.UnaryCall(b.Context(), &pb.SimpleRequest{ResponseSize: id.Add(1), Payload: payload}))
					}
				})
			})
		}
		run("unguarded")
		run("guarded", guard)
	}
}

func BenchmarkMetadata(b *testing.B) {
	ctx, key := metadata.NewIncomingContext(b.Context(), metadata.Pairs("product", "42")), byMetadata()
	b.ReportAllocs()
	for b.Loop() {
		if err := key(ctx, nil).Err(); err != nil {
			b.Fatal(err)
		}
	}
}
