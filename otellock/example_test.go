package otellock_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/otellock"
)

func ExampleNew() {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	locks := distlock.New(memlock.New(), distlock.Observe(otellock.New(otellock.TracerProvider(tracers))))
	err := locks.Do(context.Background(), distlock.Scope("stock").Key(42), func(context.Context) error { return nil })

	fmt.Println(spans.Ended()[0].Name(), err)
	// Output: distlock stock <nil>
}
