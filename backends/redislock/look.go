package redislock

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/engine"
)

//go:embed witness.lua
var witnessLua string

// maxRaces is how often a look starts again because another Backend wrote first.
const maxRaces = 8

var errRace = errors.New("other instances keep changing the witness key")

// look asks the master how it is, brings its witness up to date, and returns the
// next view. The watcher's mutex is held.
func (w *watcher) look(ctx context.Context, last *view, redial bool) (next *view, err error) {
	known := last
	if redial || w.conn == nil {
		c, about, err := w.master.dial("replication")
		switch {
		case err == nil:
			w.replaceConn(c)
			known = w.master.predecessor(last, about)
		case w.conn == nil: // otherwise the server may only be at maxclients
			return nil, err
		}
	}
	for range maxRaces {
		if next, err = w.examine(ctx, known); !errors.Is(err, errRace) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if last != nil {
		next.era = last.era
		if next.sample.runID != last.sample.runID || next.witness.Created != last.witness.Created {
			next.era++
		}
	}
	return next, nil
}

// examine makes a view from what the server says now, and what was known of it or of
// the master that it replaces.
func (w *watcher) examine(ctx context.Context, known *view) (*view, error) {
	m, b := w.master, w.master.backend
	next, about, err := w.read(ctx, known)
	if err != nil || b.inspectOnly {
		return next, err
	}
	isSameRun := known != nil && known.sample.runID == next.sample.runID
	if !isSameRun || known.noExpiry != next.noExpiry || known.refusal != nil {
		if err := prove(ctx, w.conn, scratchKey(next.witnessKey), b.layout.commands(next.noExpiry), about); err != nil {
			return nil, err
		}
	}

	e := evidence{sample: next.sample, lease: b.ttl, canSpare: b.layout.canSpare()}
	if e.stored, err = parseWitness(next.witnessText); err != nil {
		return nil, fmt.Errorf("%q: %w", next.witnessKey, err)
	}
	switch {
	case known != nil:
		e.last = &known.memory
		if isSameRun && known.witnessKey != next.witnessKey {
			e = e.afterMove()
		}
	case e.stored == nil || len(goneReplicas(*e.stored, next.sample)) > 0:
		e.alone = w.presence.isAlone(ctx, w.conn)
	}
	next.witness = e.judge()

	next.guarded, next.ackTimeout, next.heirNeeds = b.grace != GraceOff, min(ackMargin, m.timeout/2), noHeir
	if isSameRun {
		next.ackTimeout, next.heirNeeds, next.youngUntil = known.ackTimeout, known.heirNeeds, known.youngUntil
	} else {
		w.replicas = replicaCount{waived: e.alone}
	}
	if known == nil && next.witness.Acks > 0 {
		next.heirNeeds = 0 // it has granted nothing, so judging an heir is for those who have
	}
	if known == nil && b.grace == GraceAlways {
		next.youngUntil = next.sample.startedBy.add(b.ttl)
	}
	return next, w.record(ctx, next)
}

// read returns a view with only what the server has said.
func (w *watcher) read(ctx context.Context, known *view) (*view, info, error) {
	m, b := w.master, w.master.backend
	key := b.witnessKey(0)
	if known != nil {
		key = known.witnessKey
	}
	// The witness comes first, so that it is never newer than the rest.
	stored, described := redis.NewStringCmd(ctx, "get", key), redis.NewInfoCmd(ctx, "info")
	if err := w.conn.send(ctx, stored, described); err != nil {
		return nil, nil, err
	}
	about, err := infoOf(described)
	if err = cmp.Or(err, about.checkRole(m.cluster != nil)); err != nil {
		return nil, nil, err
	}
	now := time.UnixMicro(about.number("server_time_usec"))
	if about["server_time_usec"] == "" { // INFO is denied or cut down
		if now, err = w.conn.Time(ctx).Result(); err != nil {
			return nil, nil, err
		}
	}
	v := &view{memory: memory{sample: newSample(about, now)}, sampledAt: time.Now(), witnessKey: key, witnessText: stored.Val()}
	v.noExpiry = v.sample.eviction == evictsVolatile && b.layout.canSpare()
	if b.inspectOnly {
		v.refusal = engine.ErrInspectOnly
		return v, about, nil
	}
	if err := about.check(); err != nil && !b.infoOptional {
		return nil, nil, err
	}

	switch err := stored.Err(); {
	case m.cluster != nil && (known == nil || isRedirection(err)):
		return v, about, m.cluster.placeWitness(ctx, m, w.conn, v, "")
	case m.cluster != nil && v.witnessText == known.witnessText && v.sample.runID == known.sample.runID:
		// It may have gained the slot of an earlier name, which newcomers would use.
		return v, about, m.cluster.placeWitness(ctx, m, w.conn, v, key)
	case err != nil && !errors.Is(err, redis.Nil):
		return nil, nil, fmt.Errorf("the key %q: %w", key, classify(err))
	}
	return v, about, nil
}

// record stores next's witness, counts the replicas that acknowledge that write, and
// stores the count.
func (w *watcher) record(ctx context.Context, next *view) error {
	b := w.master.backend
	ignoresReplicas := b.fixedReplicas && b.replicas == 0
	if err := w.write(ctx, next, len(next.sample.replicas) > 0 && !ignoresReplicas); err != nil {
		return err
	}
	if ignoresReplicas {
		next.heirNeeds = 0
		return nil
	}
	if err := w.countReplicas(ctx, next); err != nil {
		return err
	}
	next.acks = next.witness.Acks
	if b.fixedReplicas {
		next.acks = b.replicas
	}
	if err := w.write(ctx, next, false); !errors.Is(err, errRace) {
		return err
	}
	return nil // the count holds here, and the next look stores it
}

// write stores v's witness in place of the text that was read, if they differ or always.
func (w *watcher) write(ctx context.Context, v *view, always bool) error {
	text := v.witness.String()
	if text == v.witnessText && !always {
		return nil
	}
	written, err := w.conn.Eval(ctx, witnessLua, []string{v.witnessKey}, v.witnessText, text).Bool()
	if err != nil {
		return err
	}
	if !written {
		return errRace
	}
	v.witnessText = text
	return nil
}
