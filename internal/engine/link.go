package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/wake"
)

// Link is the life of one Conn, and what that may ask of the Engine.
type Link struct {
	engine  *Engine
	conn    Conn
	watches *watches // empty unless conn is a Watcher

	life     context.Context
	end      context.CancelCauseFunc
	entering sync.Mutex     // orders a new request with the end
	requests sync.WaitGroup // each until it has been answered
	tasks    sync.WaitGroup
	cleanUp  func()
	lostAll  atomic.Bool
	canHear  atomic.Bool   // wake-ups arrive
	lookNow  chan struct{} // signalled by LookNow
	hasQueue chan struct{} // signalled when a ticket starts to wait
}

func newLink(ctx context.Context, e *Engine) *Link {
	l := &Link{engine: e, cleanUp: func() {}, lookNow: make(chan struct{}, 1), hasQueue: make(chan struct{}, 1)}
	l.life, l.end = context.WithCancelCause(ctx)
	l.watches = newWatches()
	return l
}

// Context ends with the link. Its cause is driver.ErrClosed if the Backend is closing.
func (l *Link) Context() context.Context { return l.life }

// End gives the link up, with the requests in flight. Callers get cause until another is up.
func (l *Link) End(cause error) { l.end(cause) }

// LoseAll is End for a server that no longer has this Backend's tickets. Their holders are
// told without another request, which might never be answered.
func (l *Link) LoseAll(cause error) {
	l.lostAll.Store(true)
	l.end(cause)
}

// OnEnd sets what frees the link's connections, once nothing uses them. It is for Connect.
func (l *Link) OnEnd(cleanUp func()) { l.cleanUp = cleanUp }

// Go runs a task that returns when the link ends, if not sooner.
func (l *Link) Go(task func()) { l.tasks.Go(task) }

// Every runs a chore until the link ends, with a pause of period before each time.
func (l *Link) Every(period time.Duration, chore func(context.Context)) {
	l.Go(func() {
		for backoff.Sleep(l.life, period) {
			chore(l.life)
		}
	})
}

// LookNow brings the next Look forward.
func (l *Link) LookNow() { wake.Signal(l.lookNow) }

// Wake is Engine.Wake.
func (l *Link) Wake(id TicketID) { l.engine.Wake(id) }

// WakeAll is Wake for every ticket on a lock.
func (l *Link) WakeAll(lock string) {
	l.engine.wakeEach(func(t *ticket) bool { return t.caller.Lock == lock })
}

// enter counts a request, unless the link has ended.
func (l *Link) enter() bool {
	l.entering.Lock()
	defer l.entering.Unlock()
	isUp := l.life.Err() == nil
	if isUp {
		l.requests.Add(1)
	}
	return isUp
}

// finish waits for all that uses a link which has ended.
func (l *Link) finish() {
	l.enter() // which fails, but only when every request that saw the link up has been counted
	l.requests.Wait()
	if l.lostAll.Load() { // only now, since a grant may have been on its way
		l.engine.loseAll()
	}
	l.tasks.Wait()
	l.cleanUp()
}
