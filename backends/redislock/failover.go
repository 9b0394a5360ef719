package redislock

// Redis can forget a lock in two ways, and this file closes both.
//
// A failover promotes a replica, which may lack the latest grants. So a grant or
// renewal counts only once N replicas have acknowledged it. N cannot be "those
// connected now": a master that has been replaced loses its replicas and goes on
// taking writes, for 11 s in a planned Sentinel failover. Nor can it be 1, since
// another replica may be the one promoted. So N is the most replicas seen online
// and current, and falls only after fewer have been seen for a whole window.
// Under Sentinel it also falls only if the sentinels vouch for this master, which
// allows a shorter window. The count belongs to one replication history, so a
// promoted master starts afresh and serves at once. A master that never had a
// replica has N = 0, and is sent no WAIT.
//
// A restart forgets every lock at once, and so does pointing the address at
// another server. The holders stop within one lease, so a server that has taken
// another's place grants nothing for that long, unless it is the other's replica,
// promoted: that inherits whatever wait its master had left.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

const (
	samplePeriod   = time.Second
	sentinelWindow = 5 * time.Second
	addressWindow  = 15 * time.Second // longer than a replaced master takes writes
)

var errNotWaited = errors.New("no acknowledgement was asked for")

// history is the servers that have been master at one address, or under one
// Sentinel name.
type history struct {
	sentinels *sentinels // nil without Sentinel, or when the client is lent
	inCluster bool
	latecomer bool // a Cluster's master that was not one when the Backend began
	current   atomic.Pointer[server]
}

// runs are all the servers that a Backend has met as masters, newest last. A stale
// sentinel can lead back to one, and in a Cluster an heir has another address.
type runs struct {
	mu      sync.Mutex
	servers []*server
}

func (r *runs) find(match func(*server) bool) *server {
	for _, s := range slices.Backward(r.servers) {
		if match(s) {
			return s
		}
	}
	return nil
}

// meet returns the server that a new connection leads to, and whether it has
// taken another's place.
func (h *history) meet(b *Backend, s sample) (_ *server, replaced bool) {
	b.runs.mu.Lock()
	defer b.runs.mu.Unlock()
	met := b.runs.find(func(run *server) bool { return run.history == h && run.runID == s.runID })
	if met == nil {
		met = &server{backend: b, history: h, runID: s.runID, epoch: s.at}
		b.runs.servers = append(b.runs.servers, met)
	}
	if b.grace != GraceOff && s.runID != "" {
		met.grantsFrom.Store(max(met.grantsFrom.Load(), int64(h.graceEnd(b, met, s))))
	}
	met.observe(s)
	previous := h.current.Swap(met)
	return met, previous != nil && previous != met
}

// graceEnd returns from when met may grant, by Backend.now. met has yet to
// observe s.
func (h *history) graceEnd(b *Backend, met *server, s sample) time.Duration {
	previous := h.current.Load()
	startedBy := s.at.Add(-max(s.uptime-time.Second, 0)) // uptime is in whole seconds
	ranBeside := func(other *server) bool { return other != nil && startedBy.Before(other.last().at) }
	parent := b.runs.find(func(run *server) bool {
		// A master that restarts from a snapshot also names its former history.
		return run != met && (h.inCluster || run == previous) &&
			run.last().replID == s.formerReplID && (s.wasReplica || ranBeside(run))
	})
	switch {
	case parent != nil && met.last().replID != s.replID:
		return time.Duration(parent.grantsFrom.Load()) // a replica knows no more than its master did
	case parent != nil, met == previous, previous == nil && !h.latecomer && b.grace != GraceAlways:
		return 0
	case ranBeside(previous) || s.wasReplica && (previous != nil || h.latecomer):
		return s.at.Sub(b.epoch) + b.ttl // its age says nothing of when the other stopped
	}
	return startedBy.Sub(b.epoch) + b.ttl
}

// server is one run of one Redis process.
type server struct {
	backend    *Backend
	history    *history
	runID      string
	grantsFrom atomic.Int64 // the end of its grace, by Backend.now

	epoch       time.Time
	timeAtEpoch atomic.Int64 // its clock, in microseconds, and never ahead of the truth
	replicas    atomic.Int64 // N
	cannotWait  atomic.Bool

	mu         sync.Mutex
	latest     sample
	fewerSince time.Time // since when every sample has shown fewer than N
	mostSince  int       // the most that any of those samples has shown
}

func (s *server) last() sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// setTime notes what the server's clock said at some moment before now.
func (s *server) setTime(micros int64, now time.Time) {
	s.timeAtEpoch.Store(micros - now.Sub(s.epoch).Microseconds())
}

func (s *server) timeAt(t time.Time) int64 {
	return s.timeAtEpoch.Load() + t.Sub(s.epoch).Microseconds()
}

// acks returns N.
func (s *server) acks() int {
	switch {
	case s.backend.fixedReplicas:
		return s.backend.replicas
	case s.cannotWait.Load():
		return 0
	}
	return int(s.replicas.Load())
}

// observe raises N at once, and notes for how long it has been too high.
func (s *server) observe(sample sample) {
	s.setTime(sample.serverTime, sample.at)
	s.mu.Lock()
	defer s.mu.Unlock()
	promoted := sample.replID != s.latest.replID
	s.latest = sample
	switch {
	case promoted || sample.replicas >= int(s.replicas.Load()):
		s.fewerSince = time.Time{}
		s.replicas.Store(int64(sample.replicas))
	case s.fewerSince.IsZero():
		s.fewerSince, s.mostSince = sample.at, sample.replicas
	default:
		s.mostSince = max(s.mostSince, sample.replicas)
	}
}

// reconsider lowers N if it has been too high for a whole window.
func (s *server) reconsider(ctx context.Context, sentinels *sentinels) {
	window := addressWindow
	if sentinels != nil {
		window = sentinelWindow
	}
	s.mu.Lock()
	since, seenAt := s.fewerSince, s.latest.at
	s.mu.Unlock()
	if s.backend.fixedReplicas || since.IsZero() || seenAt.Sub(since) < window || sentinels != nil && !sentinels.vouchFor(ctx, s.runID) {
		return
	}
	s.mu.Lock()
	lowered, replicas := s.fewerSince.Equal(since), s.mostSince
	if lowered {
		s.fewerSince = time.Time{}
		s.replicas.Store(int64(replicas))
	}
	s.mu.Unlock()
	if lowered {
		s.backend.logger.Warn("distlock: a Redis replica is gone or behind, and grants no longer wait for it", "replicas", replicas)
	}
}

// holdBack fails the claims among ops during the restart grace, and returns the rest.
func (s *server) holdBack(ops []op) []op {
	left := time.Duration(s.grantsFrom.Load()) - s.backend.now()
	if left <= 0 {
		return ops
	}
	err := fmt.Errorf("Redis has restarted or been replaced, and may have forgotten locks that are still held, so it grants none for another %v (see restart_grace)", //nolint:staticcheck // a proper name
		left.Round(100*time.Millisecond))
	return failClaims(ops, err, func(*op) bool { return true })
}

// judgeAcks returns why the replicas may not have what was just written, or nil.
func (s *server) judgeAcks(wanted int, wait *redis.IntCmd) error {
	if wanted == 0 {
		return nil
	}
	if wait == nil {
		return errNotWaited
	}
	got, err := wait.Result()
	switch {
	case isDenied(err) && s.backend.fixedReplicas:
		return fmt.Errorf("%w: replicas=%d needs the WAIT command: %s", driver.ErrRefused, wanted, err.Error())
	case isDenied(err):
		s.backend.warnOnce("Redis does not allow WAIT, so a failover can admit a second holder", "cause", err)
		s.cannotWait.Store(true)
		return nil
	case err != nil:
		return err
	case got < int64(wanted):
		return fmt.Errorf("%d of %d replicas acknowledged in time", got, wanted)
	}
	return nil
}
