package etcdlock

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/internal/backoff"
	"github.com/distlock/distlock/internal/wake"
)

// buriedMark starts an owner key's value once its session can no longer come back.
const buriedMark = "buried "

// owner is what etcd has of a session. With no owner key its revision is 0.
type owner struct {
	revision int64
	leaseID  int64 // of the alive key; 0 if there is none
	grace    time.Duration
	isBuried bool
}

func (m *member) readOwner(ctx context.Context, id string) (o owner, err error) {
	replies, _, err := m.do(ctx, nil, clientv3.OpGet(m.owner(id)), clientv3.OpGet(m.alive(id)))
	if err != nil {
		return o, err
	}
	for _, kv := range replies[0].GetResponseRange().Kvs {
		grace, isBuried := strings.CutPrefix(string(kv.Value), buriedMark)
		o = owner{revision: kv.ModRevision, isBuried: isBuried}
		o.grace, err = time.ParseDuration(grace)
	}
	for _, kv := range replies[1].GetResponseRange().Kvs {
		o.leaseID = kv.Lease
	}
	return o, err
}

// readSessions returns whether each session that has a key also has its lease, and the
// replies to any more reads, as of the same moment.
func (m *member) readSessions(ctx context.Context, more ...clientv3.Op) (isAlive map[string]bool, _ []*pb.ResponseOp, _ error) {
	replies, _, err := m.do(ctx, nil, append([]clientv3.Op{getAll(m.owner("")), getAll(m.alive(""))}, more...)...)
	if err != nil {
		return nil, nil, err
	}
	isAlive = map[string]bool{}
	for _, kv := range replies[0].GetResponseRange().Kvs {
		isAlive[path.Base(string(kv.Key))] = false
	}
	for _, kv := range replies[1].GetResponseRange().Kvs {
		isAlive[path.Base(string(kv.Key))] = true
	}
	return isAlive, replies[2:], nil
}

func (m *member) markBuried(id string, grace time.Duration) clientv3.Op {
	return clientv3.OpPut(m.owner(id), buriedMark+grace.String())
}

// buryOrphans starts on the sessions whose leases ended while nobody was listening.
func (m *member) buryOrphans() error {
	sessions, _, err := m.readSessions(m.life)
	if err != nil {
		return err
	}
	var attempts sync.WaitGroup
	for id, isAlive := range sessions {
		if !isAlive {
			attempts.Add(1)
			m.link.Go(func() { m.bury(id, sync.OnceFunc(attempts.Done)) })
		}
	}
	m.link.Go(func() {
		attempts.Wait()
		wake.Signal(m.swept)
	})
	return nil
}

// bury returns when a session whose lease has ended is gone, or has come back.
func (m *member) bury(id string, attempted func()) {
	for failures := 1; ; failures++ {
		done, err := m.tryBurial(id)
		attempted()
		if done && err == nil || !backoff.Sleep(m.life, backoff.Delay(failures)) {
			return
		}
	}
}

// tryBurial is run by every Backend. The one whose mark is first removes the tickets,
// and the others take over if that has not ended after another grace.
func (m *member) tryBurial(id string) (done bool, err error) {
	dead, err := m.readOwner(m.life, id)
	if err != nil || dead.revision == 0 || dead.leaseID != 0 || !backoff.Sleep(m.life, dead.grace) {
		return true, err
	}
	unchanged := []clientv3.Cmp{changedAt(m.owner(id), dead.revision)}
	marked, _, err := m.do(m.life, unchanged, m.markBuried(id, dead.grace))
	if marked == nil {
		return false, err
	}
	all, err := m.kv.Get(m.life, m.locks(""), clientv3.WithPrefix())
	if err != nil {
		return false, err
	}
	stays := func(kv *mvccpb.KeyValue) bool { return ownerOf(string(kv.Key)) != id || kv.Lease != 0 }
	tickets, err := parse(slices.DeleteFunc(all.Kvs, stays))
	if err != nil {
		return false, err
	}
	err = m.doForEach(m.life, tickets, func(t *entry) (clientv3.Op, error) {
		if rest := t.rest(); rest > 0 { // HoldAtLeast outlives its process
			return m.keep(m.life, t, rest)
		}
		return remove(t.key), nil
	})
	if err == nil {
		_, err = m.kv.Delete(m.life, m.owner(id))
	}
	return true, err
}
