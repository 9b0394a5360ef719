package redislock

// A failover promotes a replica, which may lack the latest grants. So a grant or
// renewal counts only once N replicas have acknowledged it.
//
// N cannot be 1, since another replica may be the one promoted. Nor can it be "those
// connected now": a master that has been replaced loses its replicas and goes on
// taking writes. So N rises as soon as more replicas answer a WAIT, which one that
// is still loading does not. It falls only on signs that this is still the master.
// It is kept in the witness, for processes that start after the replicas have gone.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// N falls after replicas have been missing for one of these.
	sentinelWindow = 5 * time.Second
	addressWindow  = 15 * time.Second // a master that Sentinel has replaced takes writes for 11 s

	// ackMargin is how much longer than usual a grant waits for the replicas.
	ackMargin = 300 * time.Millisecond
	// askTimeout bounds a question to a replica or a sentinel.
	askTimeout = 500 * time.Millisecond
)

// replicaCount is what a watcher remembers of the replicas that answered.
type replicaCount struct {
	peak        int
	isBelowPeak bool

	shortSince time.Time // since when fewer than N have answered; zero if N did
	shortMost  int       // the most that answered in that time
	// waived says that the window need not pass: the Backend was alone when it came, so
	// it did not see the shortage begin, and it may be a command that ends in a second.
	waived bool
}

// countReplicas updates N in next, whose witness has just been written on the
// watcher's connection.
func (w *watcher) countReplicas(ctx context.Context, next *view) error {
	m, count, needed := w.master, &w.replicas, next.witness.Acks
	connected := next.sample.replicas
	answered, began := 0, time.Now()
	if len(connected) > 0 {
		// A replica that answers within half a request's time can keep up with grants.
		wait := redis.NewIntCmd(ctx, "wait", len(connected), max(m.timeout.Milliseconds()/2, 1))
		if err := w.conn.Process(ctx, wait); err != nil {
			return explainWait(err)
		}
		answered = int(wait.Val())
	}
	count.peak = max(count.peak, answered, needed)
	count.isBelowPeak = answered < count.peak

	// Only the counted replicas can speak for themselves: a newer one must not stand in
	// for one that has been promoted.
	counted := slices.DeleteFunc(slices.Clone(connected), func(r replica) bool { return !slices.Contains(next.witness.Replicas, r.addr) })
	gone := len(goneReplicas(next.witness, next.sample))
	switch {
	case gone == 0 && answered >= needed:
		next.ackTimeout = min(ackMargin+2*time.Since(began), m.timeout*3/4)
	case gone == 0 && answered+countSyncing(counted) >= needed:
		// The silent ones are here, loading our data, so none of them has taken over.
	default:
		needed = max(needed, answered+gone)
		next.witness.Acks = needed
		if count.shortSince.IsZero() {
			count.shortSince = began
		}
		count.shortMost = max(count.shortMost, answered)
		if reason := w.whyKeepWaiting(ctx, next); reason != nil {
			if !m.backend.fixedReplicas {
				next.shortfall = fmt.Errorf("%w: %w", tooFewAcks(answered, needed), reason)
			}
			return nil
		}
		answered = count.shortMost
	}
	if answered < needed && !m.backend.fixedReplicas {
		m.backend.logger.Warn("distlock: a Redis replica is gone or behind, and grants no longer wait for it", "replicas", answered)
	}

	*count = replicaCount{peak: count.peak, isBelowPeak: count.isBelowPeak}
	next.witness.Acks, next.witness.Replicas, next.heirNeeds = answered, nil, noHeir
	if answered > 0 {
		next.heirNeeds = next.sample.offset
		next.witness.Replicas = furthest(connected, answered)
	}
	return nil
}

// furthest returns the sorted addresses of the n replicas that have acknowledged most.
// WAIT does not say which ones answered.
func furthest(replicas []replica, n int) (addrs []string) {
	byProgress := slices.SortedStableFunc(slices.Values(replicas), func(a, b replica) int { return cmp.Compare(b.offset, a.offset) })
	for _, r := range byProgress[:min(n, len(replicas))] {
		addrs = append(addrs, r.addr)
	}
	slices.Sort(addrs)
	return addrs
}

// goneReplicas returns the counted replicas that are not connected.
func goneReplicas(w witness, s sample) []string {
	return slices.DeleteFunc(slices.Clone(w.Replicas), func(addr string) bool {
		return slices.ContainsFunc(s.replicas, func(r replica) bool { return r.addr == addr })
	})
}

func countSyncing(replicas []replica) (n int) {
	for _, r := range replicas {
		if r.syncing {
			n++
		}
	}
	return n
}

// whyKeepWaiting returns why a master that has lost replicas may have been replaced,
// or nil if N may fall.
func (w *watcher) whyKeepWaiting(ctx context.Context, v *view) error {
	m, window := w.master, addressWindow
	if m.backend.sentinels != nil {
		window = sentinelWindow
	}
	switch {
	case !w.replicas.waived && time.Since(w.replicas.shortSince) < window:
		return fmt.Errorf("grants wait %v for a replica, in case it has been promoted", window)
	case time.Since(w.conn.dialedAt) > lookPeriod+m.timeout:
		return errors.New("no new connection has shown that the address still leads to this server")
	case m.backend.sentinels != nil:
		return m.backend.sentinels.doubt(ctx, v.sample.runID)
	case m.cluster != nil:
		return m.cluster.doubtMajority()
	}
	for _, addr := range goneReplicas(v.witness, v.sample) {
		if err := w.doubtReplica(ctx, addr, v.sample.replID); err != nil {
			return err
		}
	}
	return nil
}

// doubtReplica asks a replica that has gone whether it has become a master.
func (w *watcher) doubtReplica(ctx context.Context, addr, replID string) error {
	options := *w.master.client.Options()
	// The dialer of a failover client goes to the master, whatever address it is given.
	behindSentinels := options.Addr == "FailoverClient"
	if behindSentinels {
		options.Dialer = nil
	}
	options.Network, options.Addr = "tcp", addr
	c := newConn(w.master.backend.connsLife, &options, askTimeout)
	defer c.close()
	reply := c.InfoMap(ctx, "replication")
	fields, err := infoOf(reply)
	switch {
	case fields["role"] == "master" && fields["master_replid2"] == replID:
		return fmt.Errorf("the replica %s has become a master: stop one of the two, or make it a replica", addr)
	case behindSentinels && err != nil && !isReply(err) && !isRefusedConnection(err):
		// Any other address is the same for every instance, and so decides the matter.
		return fmt.Errorf("the replica %s is out of reach, and without the option Sentinels nobody can say that it was not promoted", addr)
	}
	return nil
}
