package etcdlock

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/internal/engine"
)

// session is the owner of tickets. It has two keys:
//
//   - The alive key is on its lease, and tells others when that ends.
//   - The owner key is rewritten by every batch that writes, on condition that it is
//     as the last batch left it. So a request that arrives late does nothing, and any
//     loss of the session's writes shows: a burial, a deleted prefix, a restored backup.
type session struct {
	id       string
	leaseID  int64        // only heartbeats use it
	revision atomic.Int64 // of the owner key
	isOver   atomic.Bool

	// Only batches use these. keptLate is the last ticket to get HoldAtLeast from a
	// re-entry, after its key was chosen.
	tickets  map[string]map[engine.TicketID]*ticket
	keptLate engine.TicketID
}

// resumeSession renews the session that the last link had, or else starts one.
func (m *member) resumeSession() error {
	if m.own != nil && !m.own.isOver.Load() {
		return m.heartbeat()
	}
	if m.own != nil { // if its owner key was deleted by hand, nobody would bury its tickets
		if _, _, err := m.do(m.life, []clientv3.Cmp{createdAt(m.owner(m.own.id), 0)}, m.markBuried(m.own.id, m.grace())); err != nil {
			return err
		}
	}
	own := &session{id: rand.Text()[:16], tickets: map[string]map[engine.TicketID]*ticket{}}
	revision, err := m.announce(own, createdAt(m.owner(own.id), 0))
	if err == nil {
		own.revision.Store(revision)
		m.own = own
	}
	return err
}

func (m *member) heartbeat() error {
	if err := m.keepAlive.Send(&pb.LeaseKeepAliveRequest{ID: m.own.leaseID}); err != nil {
		return err
	}
	renewal, err := m.keepAlive.Recv()
	if err != nil {
		return err
	}
	// A deposed leader still renews leases, but cannot answer this.
	stored, err := m.checkSession(m.life)
	if err == nil && (stored.leaseID != m.own.leaseID || renewal.TTL <= 0) {
		m.logger.Warn("distlock: etcd ended this process's lease, which is being replaced")
		_, err = m.announce(m.own, clientv3.Compare(clientv3.Value(m.owner(m.own.id)), "=", m.grace().String()))
	}
	return err
}

// announce writes both of a session's keys, with a new lease.
func (m *member) announce(own *session, condition clientv3.Cmp) (revision int64, err error) {
	lease, err := m.leases.LeaseGrant(m.life, &pb.LeaseGrantRequest{TTL: int64(m.etcdLease().Seconds())})
	if err != nil {
		return 0, err
	}
	own.leaseID = lease.ID
	txn, err := m.kv.Txn(m.life).If(condition).
		Then(m.touch(own), clientv3.OpPut(m.alive(own.id), "", clientv3.WithLease(clientv3.LeaseID(lease.ID)))).
		// etcd checks the rights for both branches, so one that is too narrow shows now.
		Else(clientv3.OpGet(m.prefix+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Commit()
	switch {
	case err != nil:
		return 0, err
	case !txn.Succeeded: // it has just been buried
		return 0, errSessionOver
	}
	return txn.Header.Revision, nil
}

// touch rewrites the owner key. Its value tells others what grace to give.
func (m *member) touch(own *session) clientv3.Op {
	return clientv3.OpPut(m.owner(own.id), m.grace().String())
}

// checkSession reads the session's keys, and ends it unless etcd has all that it wrote.
// The owner key may be newer than was known, after a write that got no reply.
func (m *member) checkSession(ctx context.Context) (owner, error) {
	known := m.own.revision.Load()
	stored, err := m.readOwner(ctx, m.own.id)
	if err == nil && (stored.revision < known || stored.isBuried) {
		m.own.isOver.Store(true)
		m.link.LoseAll(errSessionOver)
		m.link.Go(func() { // so that a slow log does not keep holders from being told
			m.logger.Warn("distlock: etcd has lost this process's session, or gave it up for dead", "prefix", m.prefix)
		})
		err = errSessionOver
	}
	return stored, err
}

// leave spares others the burial, unless there are tickets that need one.
func (m *member) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second/2)
	defer cancel()
	if m.own != nil && len(m.own.tickets) == 0 {
		_, _, _ = m.do(ctx, nil, clientv3.OpDelete(m.owner(m.own.id)), clientv3.OpDelete(m.alive(m.own.id)))
	}
}
