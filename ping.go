package distlock

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/distlock/distlock/internal/queue"
)

// pinger is a Backend that can check more than one lock shows, such as every
// master of a Redis Cluster.
type pinger interface {
	Ping(ctx context.Context) error
}

const pingTimeout = time.Second

var errNotGranting = errors.New("the store answers, but does not grant a free lock")

// Ping returns nil only if a free lock would be granted now, which suits a
// readiness check. Otherwise its error matches ErrUnavailable, or is ctx's own.
//
// It takes and releases a lock that nobody else uses, and the Observer is not told.
// A Backend that has a method Ping(context.Context) error is asked first. The store
// has a second to answer each of these steps.
func (l *Locker) Ping(ctx context.Context) error {
	name := "distlock-ping:" + strconv.FormatUint(rand.Uint64(), 36)
	if backend, ok := l.backend.(pinger); ok {
		brief, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		if err := backend.Ping(brief); err != nil {
			return pingError(ctx, name, err)
		}
	}
	// The Lock has no parent, so that a holder's Ping also fails during Shutdown.
	attempt := l.newAcquisition(settings{limit: 1}, onReturn)
	lock := l.newLock(context.Background(), Key{names: name}, attempt.settings, attempt.end)
	probe := &lock.parts[0]
	attempt.join(lock, probe, true)
	err := probe.hold.Await(ctx, attempt.deadline, 0)
	lock.leave(l.table.Now())
	if errors.Is(err, queue.ErrHeld) {
		err = errNotGranting
	}
	return pingError(ctx, name, errors.Join(err, lock.lost()))
}

func pingError(ctx context.Context, name string, err error) error {
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return unavailable(name, err)
}
