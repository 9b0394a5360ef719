package engine

import (
	"context"
	"slices"
	"time"

	"github.com/distlock/distlock/internal/backoff"
)

// Link.Poll asks often just after a ticket has queued, and then less and less so.
const fastestPoll, slowestPoll = time.Millisecond, 100 * time.Millisecond

// hear gets the link its wake-ups, in the way that its Conn has.
func (l *Link) hear(first View) {
	switch conn := l.conn.(type) {
	case Notifier:
		l.listen(conn)
	case Watcher:
		l.Every(idleWatchPeriod, func(context.Context) { l.watches.dropIdle(conn) })
		if backoff.Sleep(l.life, time.Until(first.GrantsFrom)) { // a claim any sooner would fail
			l.canHear.Store(true)
			l.engine.wakeEach(func(*ticket) bool { return true }) // their watches went with the last link
		}
	}
}

func (l *Link) listen(notifier Notifier) {
	for failures := 1; ; failures++ {
		// Waiters poll meanwhile, and an outage reaches them through their claims.
		_ = notifier.Listen(l.life, func() {
			l.canHear.Store(true)
			l.engine.Recheck()
		})
		couldHear := l.canHear.Swap(false)
		if couldHear {
			failures = 1
		}
		if !backoff.Sleep(l.life, backoff.Delay(failures)) {
			return
		}
	}
}

// Poll does the work of Listen on a connection that cannot be pushed to. ask returns
// all the tickets that are due a wake-up. Poll goes on until that fails or the link ends.
func (l *Link) Poll(ask func() ([]TicketID, error)) error {
	var last []TicketID
	for pause := fastestPoll; ; pause = min(pause+pause/4, slowestPoll) {
		due, err := ask()
		if err != nil {
			return err
		}
		if !slices.Equal(due, last) {
			pause, last = fastestPoll, due
			l.engine.wakeInOrder(due)
		}
		select {
		case <-l.life.Done():
			return l.life.Err()
		case <-l.hasQueue:
			pause = fastestPoll
			time.Sleep(pause)
		case <-time.After(pause):
		}
	}
}
