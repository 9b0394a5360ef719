package etcdlock

import (
	"context"
	"errors"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// member is the engine's Conn: a connection to one member of the cluster. Any fault of its
// streams or heartbeats ends it, and the next goes to another. The client's own would not do:
// it goes on sending every third request to a frozen member, and hides a server's restart.
type member struct {
	*store
	link *engine.Link
	life context.Context // the link's

	kv         clientv3.KV
	leases     pb.LeaseClient
	keepAlive  pb.Lease_LeaseKeepAliveClient
	watches    pb.Watch_WatchClient
	sending    sync.Mutex // on watches
	timers     timers
	grantsFrom time.Time
}

// Connect implements engine.Store.
func (s *store) Connect(link *engine.Link) (engine.Conn, error) {
	m := &member{store: s, link: link, life: clientv3.WithRequireLeader(link.Context())}
	return m, m.inTime(m.connect)
}

// inTime ends the link if step fails or takes too long. A stream has no other time limit.
func (m *member) inTime(step func() error) error {
	defer time.AfterFunc(m.timeout(), func() { m.link.End(errSilent) }).Stop()
	err := step()
	if err != nil {
		m.link.End(err)
	}
	return err
}

func (m *member) connect() error {
	endpoints := m.endpoints()
	if len(endpoints) == 0 {
		return errNoEndpoints
	}
	m.dials++
	client, conn, err := m.dial(m.life, endpoints[m.dials%len(endpoints)])
	if err != nil {
		return err
	}
	m.kv, m.leases = clientv3.NewKVFromKVClient(pb.NewKVClient(conn), client), pb.NewLeaseClient(conn)
	m.link.OnEnd(func() {
		if errors.Is(context.Cause(m.life), driver.ErrClosed) {
			m.leave()
		}
		_ = conn.Close()
	})
	if m.inspectOnly {
		return nil
	}
	if m.keepAlive, err = m.leases.LeaseKeepAlive(m.life); err != nil {
		return err
	}
	// The session and the watch come before the witness. What etcd forgets once that has
	// been read then ends the link: a restart by the stream, and a deletion by the session.
	if err := m.resumeSession(); err != nil {
		return err
	}
	if err := m.watchSignals(conn); err != nil {
		return err
	}
	if err := m.readWitness(); err != nil {
		return err
	}
	return m.buryOrphans()
}

// Look implements engine.Conn.
func (m *member) Look(ctx context.Context) (engine.View, error) {
	view := engine.View{Until: time.Now().Add(m.lease()), GrantsFrom: m.grantsFrom}
	if m.inspectOnly {
		return view, m.inTime(func() error {
			_, err := m.kv.Get(ctx, m.witness())
			return err
		})
	}
	return view, m.inTime(m.heartbeat)
}
