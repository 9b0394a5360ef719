package redislock

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// view is the outcome of a look at a master, by which batches are sent and judged.
// It never changes: the next look makes another.
type view struct {
	memory
	sampledAt time.Time
	// era counts the times that the server has changed or forgotten. A connection
	// from an earlier one may lead to a former master.
	era uint64

	witnessKey, witnessText string
	// guarded says that claims obey the witness, and noExpiry that locks are stored
	// out of the reach of eviction.
	guarded, noExpiry bool
	refusal           error      // why no claim may be sent, until someone mends it
	youngUntil        serverTime // the end of GraceAlways, which binds no other Backend

	acks       int
	ackTimeout time.Duration
	shortfall  error // why grants will probably not be acknowledged
}

var (
	errChanged    = errors.New("the Redis server may have just forgotten locks that are still held")
	errNewReplica = errors.New("another instance has just counted a new replica, which was not waited for")
	errNotWaited  = errors.New("no acknowledgement was asked for")
)

// timeAt returns the server's time at t, and never runs ahead of it.
func (v *view) timeAt(t time.Time) serverTime { return v.sample.time.add(t.Sub(v.sampledAt)) }

// obstacle returns why no claim may be sent at present, or nil.
func (v *view) obstacle(now time.Time) error {
	if v.refusal != nil || !v.guarded {
		return v.refusal
	}
	at := v.timeAt(now)
	if at < v.youngUntil {
		return witness{GrantsFrom: v.youngUntil, Cause: causeStarted}.pause(at)
	}
	return v.witness.pause(at)
}

func (v *view) isPaused() bool { return v.witness.GrantsFrom > v.sample.time }

// judgeWitness returns why a claim that was sent at the given time does not count,
// or nil. The witness and stats were read after the claim had run, or are nil if there
// was no need.
func (v *view) judgeWitness(sent time.Time, stored *redis.StringCmd, stats *redis.InfoCmd) error {
	if stats != nil {
		fields, err := infoOf(stats)
		if err != nil || fields["evicted_keys"] == "" || fields.number("evicted_keys") != v.sample.evicted {
			return errChanged
		}
	}
	if stored == nil || stored.Val() == v.witnessText {
		return nil
	}
	w, err := parseWitness(stored.Val())
	if err != nil || w == nil || w.Created != v.witness.Created || w.RunID != v.witness.RunID || w.SparedFrom != v.witness.SparedFrom {
		return errChanged
	}
	if w.Acks > v.witness.Acks {
		return errNewReplica
	}
	return w.pause(v.timeAt(sent))
}

// judgeAcks returns why the replicas may not have what was just written, or nil.
func (v *view) judgeAcks(wait *redis.IntCmd) error {
	switch {
	case v.acks == 0:
		return nil
	case wait == nil:
		return errNotWaited
	case wait.Err() != nil:
		return explainWait(wait.Err())
	case wait.Val() >= int64(v.acks):
		return nil
	case v.shortfall != nil:
		return v.shortfall
	}
	return tooFewAcks(int(wait.Val()), v.acks)
}

func tooFewAcks(got, wanted int) error {
	return fmt.Errorf("%d of %d replicas acknowledged in time", got, wanted)
}

func explainWait(err error) error {
	if !isDenied(err) {
		return err
	}
	return fmt.Errorf("%w: the server does not allow WAIT (+wait in an ACL), so a failover could lose a grant; replicas=0 accepts that risk", driver.ErrRefused)
}
