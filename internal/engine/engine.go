// Package engine makes a [driver.Backend] out of a store that can apply a few
// operations to queues of tickets. It is all that stores have in common:
//
//   - It sends one operation at a time for each ticket, so that a release never
//     overtakes the claim that it undoes (ticket.go).
//   - It turns results into the Locker's answers, and cleans up after a claim
//     that got no reply (answer.go).
//   - It shows that waiters are alive, and polls for them (waiters.go). The store
//     can have it ask sooner (wakeups.go), or do both in bulk (keepalive.go).
//   - It sums up a queue for Status (inspect.go).
//   - On Close it tells waiters and holders, and lets releases finish.
//
// Most stores are a few blocking calls: see [Store] and [NewBatched]. For those:
//
//   - It connects again when a link ends, looks at the server once a second, and
//     grants nothing while that may have forgotten locks (lookout.go, link.go).
//   - It sends operations in batches, and dates their leases (batched.go).
//   - It listens or polls for wake-ups (listen.go), or works them out (watches.go).
//
// A store that routes and batches operations by itself is a [Transport], for [New].
package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/list"
)

// closeGrace is how long Close waits for releases in flight.
const closeGrace = time.Second

// ErrInspectOnly answers a claim on a Backend that takes no locks.
var ErrInspectOnly = fmt.Errorf("%w: the Backend was opened with InspectOnly", driver.ErrRefused)

// Transport carries operations to a store.
type Transport interface {
	Inspector

	// Send never blocks. It has op answered exactly once, from any goroutine and
	// possibly before it returns. After Close the answer is driver.ErrClosed.
	Send(op *Op)

	// Deaf reports whether wake-ups cannot arrive at present. Waiters then poll.
	Deaf() bool

	// Close ends the I/O in flight, and returns when its goroutines have ended.
	Close() error
}

// Config describes a store to its Engine.
type Config struct {
	// Name is the store's, for the start of an error's text.
	Name string

	// Traits must have a Lease.
	Traits driver.Traits

	// RequestTimeout is how long an operation waits for its reply. The store should
	// refuse a claim that reaches it later than that, since the Engine has cleaned
	// up by then, and the ticket would block others until it expired.
	RequestTimeout time.Duration

	// InspectOnly has every claim refused.
	InspectOnly bool

	// OnAwaited, if set, is told when a lock gets its first waiter in this Engine,
	// and when it loses its last. It is for a store that listens lock by lock. It
	// must neither block nor call the Engine.
	OnAwaited func(lock string, awaited bool)

	// HandsOver, if set, reports whether a claim that is sent just after a release of the
	// lock would go in the same request, and save a wake-up. It must not block.
	HandsOver func(lock string) bool

	// KeepAlive, if set, takes the place of most heartbeats while many locks are awaited.
	// It gets the oldest waiting ticket of each, a few thousand at a time and never twice
	// at once. It keeps the owner's waiters on those locks alive for Liveness, and sets
	// quiet[i] if a Heartbeat of oldest[i] would find nothing else to do: the ticket
	// cannot be granted yet, nobody who blocks it has expired, and Once has no record.
	// The others, which on a failure may be all, get a Heartbeat.
	KeepAlive func(ctx context.Context, oldest []Ticket, quiet []bool)
}

// Engine is a driver.Backend. Its other methods are for the store.
type Engine struct {
	config    Config
	transport Transport
	epoch     time.Time

	stopHeartbeats context.CancelFunc
	heartbeats     sync.WaitGroup
	closeOnce      sync.Once
	drained        chan struct{} // signalled after Close, when no release is unanswered

	// mu guards what follows, and every ticket. It is never held around a call of a
	// Listener or of the Transport, since both may call back.
	mu        sync.Mutex
	tickets   map[TicketID]*ticket
	lastID    TicketID
	waiters   map[string]*waiters // by lock
	awaited   list.List[waiters]  // the same, newest first
	releasing int                 // unanswered calls of Release
	closed    bool
}

var (
	_ driver.Backend   = (*Engine)(nil)
	_ driver.Describer = (*Engine)(nil)
)

// New returns an Engine that owns transport.
func New(transport Transport, config Config) *Engine {
	ctx, stop := context.WithCancel(context.Background())
	e := &Engine{
		config:         config,
		transport:      transport,
		epoch:          time.Now(),
		stopHeartbeats: stop,
		drained:        make(chan struct{}, 1),
		tickets:        map[TicketID]*ticket{},
		waiters:        map[string]*waiters{},
	}
	e.heartbeats.Go(func() { e.sendHeartbeats(ctx) })
	if config.KeepAlive != nil {
		e.heartbeats.Go(func() { e.keepWaitersAlive(ctx) })
	}
	return e
}

// Traits implements driver.Describer.
func (e *Engine) Traits() driver.Traits { return e.config.Traits }

// Close implements driver.Backend. It does not release the locks that are still
// held: their holders need time to stop, which the rest of the lease gives them.
func (e *Engine) Close() (err error) {
	e.closeOnce.Do(func() {
		e.mu.Lock()
		e.closed = true
		waiters, holders := e.ticketsIn(waiting), e.ticketsIn(holding)
		e.mu.Unlock()
		for _, t := range waiters {
			t.caller.Listener.Failed(driver.ErrClosed)
		}
		for _, t := range holders {
			t.caller.Listener.Lost(driver.ErrClosed)
		}
		e.awaitReleases()
		e.stopHeartbeats()
		e.heartbeats.Wait()
		err = e.transport.Close()
	})
	return err
}

func (e *Engine) awaitReleases() {
	timeout := time.After(closeGrace)
	for e.isReleasing() {
		select {
		case <-e.drained:
		case <-timeout:
			return
		}
	}
}

func (e *Engine) isReleasing() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.releasing > 0
}

// ticketsIn needs the mutex.
func (e *Engine) ticketsIn(s state) (found []*ticket) {
	for _, t := range e.tickets {
		if t.state == s {
			found = append(found, t)
		}
	}
	return found
}

// moment is a time, as the span since the Engine began.
type moment = time.Duration

func (e *Engine) now() moment { return time.Since(e.epoch) }
