package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/distlock/distlock/backends/backendtest"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/engine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(store engine.Store, lease time.Duration) driver.Backend {
	config := engine.Config{Name: "the table", Traits: driver.Traits{Lease: lease, Once: true, Callers: true}, RequestTimeout: time.Second}
	return engine.NewBatched(store, config, batch.Limits{Size: 128, InFlight: 4, Overlap: 32})
}

// A faulty Backend's store is no Notifier, so the suite's faults also test polling.
func TestConformance(t *testing.T) {
	backendtest.Run(t, backendtest.Harness{NewStore: func(*testing.T) backendtest.Store {
		server := &table{queues: map[string][]*row{}, records: map[string]time.Time{}}
		connect := func() *client { return &client{table: server, wakeUps: make(chan engine.TicketID, 256)} }
		return backendtest.Store{
			Open: func(lease time.Duration) (driver.Backend, error) { return open(connect(), lease), nil },
			OpenFaulty: func(lease time.Duration) (driver.Backend, backendtest.Link, error) {
				l := &link{Conn: connect()}
				l.Heal()
				return open(l, lease), l, nil
			},
		}
	}})
}

// link is a Store behind a network that fails.
type link struct {
	engine.Conn

	mu    sync.Mutex
	fault fault
	ends  chan struct{} // closed when the next fault, or Heal, takes its place
}

type fault struct {
	refuses, dropsRequests, dropsReplies, stalls bool
	replyDelay                                   time.Duration
}

var errReset = errors.New("connection reset")

func (l *link) Connect(*engine.Link) (engine.Conn, error) { return l, nil }
func (l *link) Explain(err error) error                   { return err }

func (l *link) Cut()                         { l.set(fault{refuses: true}) }
func (l *link) BlackHole()                   { l.set(fault{dropsRequests: true}) }
func (l *link) DropReplies()                 { l.set(fault{dropsReplies: true}) }
func (l *link) DelayReplies(d time.Duration) { l.set(fault{replyDelay: d}) }
func (l *link) Stall()                       { l.set(fault{stalls: true}) }
func (l *link) Heal()                        { l.set(fault{}) }

func (l *link) set(f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends != nil {
		close(l.ends)
	}
	l.fault, l.ends = f, make(chan struct{})
}

// meet returns the fault for one request. A stall holds up only the first.
func (l *link) meet() (fault, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.fault
	l.fault.stalls = false
	return f, l.ends
}

// carry takes a request to the server, and brings back its reply.
func carry[T any](ctx context.Context, l *link, request func() (T, error)) (reply T, err error) {
	f, ends := l.meet()
	var replied <-chan time.Time
	switch {
	case f.refuses:
		return reply, errReset
	case f.stalls:
		go func() {
			<-ends
			_, _ = request()
		}()
	case f.dropsRequests:
	case f.dropsReplies:
		_, _ = request()
	default:
		reply, err = request()
		replied = time.After(f.replyDelay)
	}
	select {
	case <-replied:
	case <-ends:
		if replied == nil {
			err = errReset
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	return reply, err
}

func (l *link) Apply(ctx context.Context, ops []*engine.Op, results []engine.Result) error {
	ops = slices.Clone(ops) // a stalled request outlives this call
	for i, op := range ops {
		ops[i] = new(*op)
	}
	reply, err := carry(ctx, l, func() ([]engine.Result, error) {
		reply := make([]engine.Result, len(ops))
		return reply, l.Conn.Apply(ctx, ops, reply)
	})
	if err == nil {
		copy(results, reply)
	}
	return err
}

func (l *link) Queue(ctx context.Context, lock string) ([]engine.Entry, error) {
	return carry(ctx, l, func() ([]engine.Entry, error) { return l.Conn.Queue(ctx, lock) })
}
