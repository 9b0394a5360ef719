package pglock

import (
	"context"

	"github.com/distlock/distlock/internal/engine"
)

// requests are a batch's operations, sorted into the arguments of distlock_apply.
type requests struct {
	stripes                           stripes
	records, renewals, firsts, claims []request
	releases, keeps                   []int64
}

func (b *requests) add(op *engine.Op, id int64) {
	r := request{Ticket: op.Ticket, key: keyOf(op.Lock), id: id, ttl: op.TTL, followers: op.Followers, text: op.Caller()}
	b.stripes |= r.key.stripe()
	if op.Remember > 0 {
		b.records = append(b.records, request{key: r.key, ttl: op.Remember})
	}
	switch op.Verb {
	case engine.Release:
		b.releases = append(b.releases, id)
	case engine.Keep:
		b.renewals, b.keeps, b.releases = append(b.renewals, r), append(b.keeps, id), append(b.releases, id)
	case engine.Renew:
		b.renewals = append(b.renewals, r)
	case engine.FirstClaim, engine.Try:
		r.text, r.try = op.Lock, op.Verb == engine.Try
		b.firsts = append(b.firsts, r)
	default:
		r.text = op.Lock
		b.claims = append(b.claims, r)
	}
}

// reply is what distlock_apply returns.
type reply struct {
	At                                      int64
	Granted, Queued, Recorded, Broken, Done []int64
}

// outcomes returns those that the reply lists. Of two for one ticket, the later counts.
func (r *reply) outcomes() map[int64]engine.Outcome {
	outcomes := make(map[int64]engine.Outcome, len(r.Granted)+len(r.Done))
	note := func(ids []int64, outcome engine.Outcome) {
		for _, id := range ids {
			outcomes[id] = outcome
		}
	}
	note(r.Recorded, engine.Recorded)
	note(r.Queued, engine.Queued)
	note(r.Granted, engine.Granted)
	note(r.Broken, engine.Broken)
	note(r.Done, engine.Done)
	return outcomes
}

// idOf spreads the owners' tickets over the index, and never gives the canary's 0.
func (s *store) idOf(ticket engine.TicketID) int64 { return s.owner + int64(ticket) }

// Apply implements engine.Conn.
func (s *store) Apply(ctx context.Context, ops []*engine.Op, results []engine.Result) error {
	var batch requests
	for _, op := range ops {
		batch.add(op, s.idOf(op.ID))
	}
	r, err := s.send(ctx, &batch)
	if isSchemaMissing(err) {
		s.damaged.Store(true)
	}
	if isSchemaMissing(err) || hasCode(err, outOfDate) {
		s.link.LookNow()
	}
	if err != nil {
		return err
	}
	s.writes.Add(int64(len(r.Granted) + len(r.Queued) + len(batch.renewals)))
	outcomes := r.outcomes()
	for i, op := range ops {
		results[i] = engine.Result{Outcome: outcomeOf(op.Verb, outcomes[s.idOf(op.ID)]), Grant: engine.GrantAt(r.At)}
	}
	return nil
}

func (s *store) send(ctx context.Context, b *requests) (r reply, err error) {
	deadline, _ := ctx.Deadline()
	seen := s.seen.Load()
	sql := s.statement("apply", s.owner, s.process.PID, []byte(s.process.Host), engine.Liveness, b.stripes,
		seen.Epoch, !s.graceOff, seen.serverTime(deadline), b.records, b.renewals, b.releases, b.keeps, b.firsts, b.claims)
	if len(b.records) > 0 {
		sql = durably + sql
	}
	err = s.pool.exec(ctx, sql, &r)
	return r, err
}

// outcomeOf fills in what a reply leaves unsaid.
func outcomeOf(verb engine.Verb, listed engine.Outcome) engine.Outcome {
	switch {
	case verb == engine.Try && listed == engine.Queued, listed == 0 && !verb.Claims():
		return engine.Absent
	case listed == 0:
		return engine.Waiting
	}
	return listed
}

// keepAlive is the engine's KeepAlive. If it fails, no lock is quiet.
func (s *store) keepAlive(ctx context.Context, oldest []engine.Ticket, quiet []bool) {
	tickets := make([]request, len(oldest))
	for i, t := range oldest {
		tickets[i] = request{Ticket: t, key: keyOf(t.Lock)}
	}
	ctx, cancel := context.WithTimeout(ctx, s.requestTimeout())
	defer cancel()
	var blocked []bool
	if s.pool.exec(ctx, s.statement("keep_alive", s.owner, engine.Liveness, tickets), &blocked) == nil {
		copy(quiet, blocked)
	}
}
