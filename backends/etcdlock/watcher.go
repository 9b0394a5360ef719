package etcdlock

import (
	"cmp"
	"errors"
	"math"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/distlock/distlock/internal/engine"
)

// One stream has a watch on the signals, and one on each awaited lock. Each starts from
// the present, since etcd serves the past only every 100 ms. So no compaction can outrun one.
const signalsID = math.MaxInt64

func (m *member) watchSignals(conn *grpc.ClientConn) (err error) {
	if m.watches, err = pb.NewWatchClient(conn).Watch(m.life, grpc.MaxCallRecvMsgSize(math.MaxInt32)); err != nil {
		return err
	}
	m.watch(signalsID, m.signals())
	if err := m.receive(); err != nil { // that the watch has started
		return err
	}
	m.link.Go(func() {
		for m.life.Err() == nil {
			if err := m.receive(); err != nil {
				m.link.End(err)
			}
		}
	})
	return nil
}

func (m *member) receive() error {
	news, err := m.watches.Recv()
	switch {
	case err != nil:
		return err
	case news.CancelReason != "" || news.CompactRevision != 0:
		return errors.New("etcd ended a watch: " + cmp.Or(news.CancelReason, "it fell behind a compaction"))
	case news.Created && news.WatchId == 0: // it numbers watches by itself, so their news would go astray
		return errProxy
	case news.WatchId != signalsID:
		m.link.Departed(engine.WatchID(news.WatchId), departures(news))
	default:
		for _, event := range news.Events {
			m.onSignal(event)
		}
	}
	return nil
}

func departures(news *pb.WatchResponse) (n int) {
	if news.Created {
		return engine.Everyone
	}
	for _, event := range news.Events {
		if event.Type == mvccpb.DELETE {
			n++
		} else if event.Kv.Lease != 0 { // a ticket is now kept, and waiters must learn until when
			return engine.Everyone
		}
	}
	return n
}

func (m *member) onSignal(event *mvccpb.Event) {
	id, isSession := strings.CutPrefix(string(event.Kv.Key), m.alive(""))
	switch {
	case !isSession:
		m.link.WakeAll(string(event.Kv.Value))
	case event.Type == mvccpb.PUT:
	case id == m.own.id:
		m.link.LookNow()
	default:
		m.link.Go(func() { m.bury(id, func() {}) })
	}
}

// Watch implements engine.Watcher.
func (m *member) Watch(id engine.WatchID, lock string) { m.watch(int64(id), m.queue(lock)) }

// Unwatch implements engine.Watcher.
func (m *member) Unwatch(id engine.WatchID) {
	m.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: int64(id)}}})
}

func (m *member) watch(id int64, prefix string) {
	request := &pb.WatchCreateRequest{WatchId: id, Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix))}
	m.send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}})
}

func (m *member) send(request *pb.WatchRequest) {
	m.sending.Lock()
	defer m.sending.Unlock()
	_ = m.watches.Send(request) // Recv reports why the stream has failed
}
