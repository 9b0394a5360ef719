package redislock

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/wake"
)

const (
	lookPeriod = time.Second
	// redialPeriod is the longest that a moved address goes unnoticed.
	redialPeriod = 5 * time.Second
	// restBetweenLooks bounds their rate, however many batches ask for one.
	restBetweenLooks = 20 * time.Millisecond
)

// watcher looks at a master every second, and publishes the view by which the
// master's batches go. look.go is one look.
type watcher struct {
	master   *master
	view     *atomic.Pointer[view]   // holds nil until the first look
	failure  atomic.Pointer[failure] // of the latest look, or nil
	nudged   chan struct{}
	presence *presence
	// expiryReturned tells the sweeper that locks have an expiry again, however briefly they had none.
	expiryReturned atomic.Bool

	mu       sync.Mutex // held for the whole of a look
	conn     *conn      // nil after a failure
	replicas replicaCount
}

type failure struct {
	err error
	at  time.Time
}

func newWatcher(m *master, latest *atomic.Pointer[view]) *watcher {
	w := &watcher{master: m, view: latest, nudged: make(chan struct{}, 1)}
	w.presence = newPresence(m, w.nudge)
	return w
}

// nudge asks for a look now. It does not block.
func (w *watcher) nudge() { wake.Signal(w.nudged) }

// hearsNothing reports whether the latest look timed out.
func (w *watcher) hearsNothing() bool {
	f := w.failure.Load()
	return f != nil && isTimeout(f.err)
}

func (w *watcher) run() {
	m := w.master
	ticks := time.NewTicker(lookPeriod)
	defer ticks.Stop()
	for m.life.Err() == nil {
		w.mu.Lock()
		_, _ = w.refresh(w.isRedialDue()) // whoever needs the error reads w.failure
		w.mu.Unlock()
		m.idle.closeStale(m.client.Options().ConnMaxLifetime)
		backoff.Sleep(m.life, restBetweenLooks)
		select {
		case <-m.life.Done():
		case <-ticks.C:
		case <-w.nudged:
		}
	}
}

// isRedialDue reports whether it is time to see where the address leads now. That is
// urgent while a replica is missing, since it may have been promoted.
func (w *watcher) isRedialDue() bool {
	period := min(redialPeriod, w.master.backend.ttl/4)
	if w.replicas.isBelowPeak {
		period = lookPeriod / 2
	}
	return w.conn == nil || time.Since(w.conn.dialedAt) > period
}

func (w *watcher) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replaceConn(nil)
}

func (w *watcher) replaceConn(c *conn) {
	if w.conn != nil {
		w.conn.close()
	}
	w.conn = c
}

// await returns a view that suits. If the present one does not, it waits for the
// look that is under way, or else looks on a new connection.
func (w *watcher) await(suits func(*view) bool) (*view, error) {
	if v := w.view.Load(); v != nil && suits(v) {
		return v, nil
	}
	asked := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if v := w.view.Load(); v != nil && suits(v) {
		return v, nil
	}
	if f := w.failure.Load(); f != nil && f.at.After(asked) {
		return nil, f.err
	}
	v, err := w.refresh(true)
	if err == nil && !suits(v) {
		return nil, errors.New("the address leads to different Redis servers in turn")
	}
	return v, err
}

// first returns a view as soon as there is any.
func (w *watcher) first() (*view, error) { return w.await(func(*view) bool { return true }) }

// refresh makes one look and publishes its outcome. The mutex is held.
func (w *watcher) refresh(redial bool) (*view, error) {
	m, last := w.master, w.view.Load()
	if m.life.Err() != nil {
		return nil, m.stopped()
	}
	next, err := w.look(m.life, last, redial)
	if err != nil {
		return nil, w.fail(last, classify(err))
	}
	if !m.backend.inspectOnly {
		w.presence.join() // before any grant, or a newcomer after a flush would think itself alone
	}
	w.view.Store(next)
	w.failure.Store(nil)
	if last != nil && last.noExpiry && !next.noExpiry {
		w.expiryReturned.Store(true)
	}

	// Without INFO, a server that has forgotten cannot be told from another server.
	if last != nil && next.era != last.era && (next.sample.runID != last.sample.runID || next.sample.runID == "") {
		w.presence.reconnect()
		m.backend.layout.masterChanged()
	}
	if last == nil || next.era != last.era || next.noExpiry != last.noExpiry || next.isPaused() && !last.isPaused() {
		m.backend.engine.Recheck()
	}
	return next, nil
}

// fail leaves the last view for renewals and releases. Claims go on too, since each
// checks the witness, unless the fault is one that will not pass.
func (w *watcher) fail(last *view, err error) error {
	w.replaceConn(nil)
	w.failure.Store(&failure{err, time.Now()})
	if last != nil && isRefusal(err) {
		refusing := *last
		refusing.refusal = err
		w.view.Store(&refusing)
	}
	if c := w.master.cluster; c != nil {
		c.surveySoon()
	}
	return err
}
