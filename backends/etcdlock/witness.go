package etcdlock

import (
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// witnessTTL is about 30 years, in seconds.
const witnessTTL = 1_000_000_000

// readWitness puts grants off if etcd may have only just lost locks, so that their holders
// hear of it first. The witness key's lease is never renewed, and etcd winds every lease
// back when it gets a leader. So what is used of that lease is the time since the last
// start, restore or election, or since the prefix was deleted.
func (m *member) readWitness() error {
	age, err := m.witnessAge()
	if age < m.settling {
		m.grantsFrom = time.Now().Add(m.settling)
	}
	return err
}

func (m *member) witnessAge() (time.Duration, error) {
	witness, err := m.kv.Get(m.life, m.witness())
	if err != nil {
		return 0, err
	}
	if len(witness.Kvs) == 0 {
		return 0, m.writeWitness()
	}
	lease, err := m.leases.LeaseTimeToLive(m.life, &pb.LeaseTimeToLiveRequest{ID: witness.Kvs[0].Lease})
	if lease.GetTTL() <= 0 {
		return 0, err
	}
	return time.Duration(lease.GrantedTTL-lease.TTL-1) * time.Second, nil // what remains is rounded down
}

func (m *member) writeWitness() error {
	lease, err := m.leases.LeaseGrant(m.life, &pb.LeaseGrantRequest{TTL: witnessTTL})
	if err != nil {
		return err
	}
	put := clientv3.OpPut(m.witness(), "", clientv3.WithLease(clientv3.LeaseID(lease.ID)))
	replies, _, err := m.do(m.life, []clientv3.Cmp{createdAt(m.witness(), 0)}, put)
	if err == nil && replies == nil { // another was first
		_, err = m.leases.LeaseRevoke(m.life, &pb.LeaseRevokeRequest{ID: lease.ID})
	}
	return err
}
