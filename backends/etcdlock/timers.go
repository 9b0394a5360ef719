package etcdlock

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Records and kept tickets outlive their process, and etcd's only clock is a lease: it
// counts whole seconds, and starts again at each election. So each such key has a
// deadline by its writer's wall clock, and a timer, which is a lease that ends a little
// later. The timer removes the key, and overrules a reader whose clock is ahead.
const (
	// A timer outlasts its keys by up to this part of their time, so that they can share it.
	timerSlack = 32
	// keysPerTimer is bounded since etcd checks a user's right to all of them at each put.
	keysPerTimer = 256
)

type deadline struct {
	Until int64  `json:"until_ms,omitempty"`
	Term  uint64 `json:"term,omitempty"` // of the leader that started the timer
}

func (d deadline) rest() time.Duration { return time.Until(time.UnixMilli(d.Until)) }

func deadlineIn(d time.Duration) deadline { return deadline{Until: time.Now().Add(d).UnixMilli() + 1} }

// timers are those that have room for more keys, by the second in which they end.
type timers struct {
	mu   sync.Mutex
	open map[int64]*timer
}

type timer struct {
	*pb.LeaseGrantResponse
	keys int
}

// putFor returns an op that writes a key for d.
func (m *member) putFor(ctx context.Context, key string, value note, d time.Duration) (clientv3.Op, error) {
	m.timers.mu.Lock()
	defer m.timers.mu.Unlock()
	grain := int64(1) << bits.Len64(uint64(d/time.Second/timerSlack/2)) //nolint:gosec // d is positive
	end := (time.Now().Add(d).Unix()/grain + 1) * grain
	t := m.timers.open[end]
	if t == nil || t.keys == keysPerTimer {
		lease, err := m.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: min(end-time.Now().Unix(), clientv3.MaxLeaseTTL)})
		if err != nil {
			return clientv3.Op{}, err
		}
		if m.timers.open == nil || len(m.timers.open) > 64 { // most have been left behind by the clock
			m.timers.open = map[int64]*timer{}
		}
		t = &timer{LeaseGrantResponse: lease}
		m.timers.open[end] = t
	}
	t.keys++
	value.deadline = deadlineIn(d)
	value.Term = t.Header.RaftTerm
	return clientv3.OpPut(key, value.String(), clientv3.WithLease(clientv3.LeaseID(t.ID))), nil
}

// keep returns an op that leaves a ticket in its place for d, unless it is broken.
func (m *member) keep(ctx context.Context, t *entry, d time.Duration) (clientv3.Op, error) {
	put, err := m.putFor(ctx, t.key, t.note, d)
	return when(createdAt(t.key, t.created), when(createdAt(t.key+brokenMark, 0), put, remove(t.key))), err
}

// current parses a Range's reply, less the keys whose time is up.
func (m *member) current(ctx context.Context, reply *pb.ResponseOp) ([]entry, error) {
	entries, err := parse(reply.GetResponseRange().Kvs)
	var expired []entry
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		isOver := e.timer != 0 && e.rest() <= 0 && m.timerAgrees(ctx, &e)
		if isOver {
			expired = append(expired, e)
		}
		return isOver
	})
	// This only saves the next reader from asking again.
	_ = m.doForEach(ctx, expired, func(e *entry) (clientv3.Op, error) { return remove(e.key), nil })
	return entries, err
}

// timerAgrees reports whether e's timer is near its end, or was wound back by an election.
func (m *member) timerAgrees(ctx context.Context, e *entry) bool {
	t, err := m.leases.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: int64(e.timer)})
	return err == nil && (t.Header.RaftTerm != e.Term || t.TTL <= 2+t.GrantedTTL/timerSlack)
}
