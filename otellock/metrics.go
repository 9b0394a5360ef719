package otellock

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/distlock/distlock"
)

const (
	scopeKey   attribute.Key = "distlock.scope"
	outcomeKey attribute.Key = "distlock.outcome"

	// acquired is how a wait ends well; the call's own outcome comes later.
	acquired distlock.Outcome = "acquired"

	// No real scope has brackets.
	noScope    distlock.Scope = "(none)"
	otherScope distlock.Scope = "(other)"

	// maxScopes bounds the series of a program that builds scopes from its data.
	maxScopes = 256
)

type metrics struct {
	wait, hold, batch metric.Float64Histogram
	calls, losses     metric.Int64Counter
	waiters, holders  metric.Int64UpDownCounter

	mu     sync.RWMutex
	scopes map[distlock.Scope]*scope
}

func newMetrics(meter metric.Meter) *metrics {
	// The SDK's default buckets are meant for milliseconds.
	buckets := metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)
	seconds, calls, about := metric.WithUnit("s"), metric.WithUnit("{call}"), metric.WithDescription
	m := &metrics{scopes: map[distlock.Scope]*scope{}}
	var errs [7]error
	m.wait, errs[0] = meter.Float64Histogram("distlock.wait.duration", seconds, buckets, about("Time until a call got its lock or was refused."))
	m.hold, errs[1] = meter.Float64Histogram("distlock.hold.duration", seconds, buckets, about("Time for which a call held its lock."))
	m.calls, errs[2] = meter.Int64Counter("distlock.calls", calls, about("Calls that have ended, by outcome."))
	m.losses, errs[3] = meter.Int64Counter("distlock.losses", calls, about("Holds that lost their lock."))
	m.waiters, errs[4] = meter.Int64UpDownCounter("distlock.waiters", calls, about("Calls that wait for a lock now."))
	m.holders, errs[5] = meter.Int64UpDownCounter("distlock.holders", calls, about("Calls that hold a lock now."))
	sizes := metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
	m.batch, errs[6] = meter.Float64Histogram("distlock.batch.size", calls, sizes, about("Size of the batch that a call was in."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return m
}

// scope is one scope's labels, built once so that a measurement allocates nothing.
type scope struct {
	spanName string
	label    attribute.KeyValue
	plain    labels
	by       map[distlock.Outcome]labels
}

type labels struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

func newLabels(pairs ...attribute.KeyValue) labels {
	set := metric.WithAttributeSet(attribute.NewSet(pairs...))
	return labels{[]metric.AddOption{set}, []metric.RecordOption{set}}
}

func (m *metrics) scope(ctx context.Context, key distlock.Key) *scope {
	name := cmp.Or(key.Scope(), noScope)
	m.mu.RLock()
	s := cmp.Or(m.scopes[name], m.scopes[otherScope])
	m.mu.RUnlock()
	if s != nil {
		return s
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scopes[name] == nil && len(m.scopes) >= maxScopes {
		name = otherScope
	}
	if m.scopes[name] == nil {
		m.scopes[name] = m.newScope(ctx, name)
	}
	return m.scopes[name]
}

// newScope starts the counters at zero. Prometheus sees no increase in a series
// that is born at 1, so an alert would miss the first loss.
func (m *metrics) newScope(ctx context.Context, name distlock.Scope) *scope {
	label := scopeKey.String(string(name))
	s := &scope{spanName: "distlock " + string(name), label: label, plain: newLabels(label), by: map[distlock.Outcome]labels{}}
	for _, outcome := range []distlock.Outcome{
		acquired, distlock.OutcomeReleased, distlock.OutcomeLost, distlock.OutcomeBusy,
		distlock.OutcomeUnavailable, distlock.OutcomeCanceled, distlock.OutcomeInvalid, distlock.OutcomeDuplicate,
	} {
		s.by[outcome] = newLabels(label, outcomeKey.String(string(outcome)))
		if outcome != acquired {
			m.calls.Add(ctx, 0, s.by[outcome].add...)
		}
	}
	m.losses.Add(ctx, 0, s.plain.add...)
	return s
}
