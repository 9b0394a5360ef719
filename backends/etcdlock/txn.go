package etcdlock

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// opsPerTxn keeps within etcd's limit of 128, which it applies to the sum of the
// lengths along one path of nested Txns.
const opsPerTxn = 64

// do runs ops atomically if all the conditions hold, and otherwise returns no replies.
func (m *member) do(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (replies []*pb.ResponseOp, revision int64, err error) {
	var nested []clientv3.Op
	for len(ops) > opsPerTxn/2 {
		n := min(len(ops)-1, opsPerTxn) // the last stays outside, since etcd 3.4 checks rights only there
		nested, ops = append(nested, clientv3.OpTxn(nil, ops[:n], nil)), ops[n:]
	}
	txn, err := m.kv.Txn(ctx).If(conditions...).Then(slices.Concat(nested, ops)...).Commit()
	if err != nil || !txn.Succeeded {
		return nil, 0, err
	}
	for _, group := range txn.Responses[:len(nested)] {
		replies = append(replies, group.GetResponseTxn().Responses...)
	}
	return append(replies, txn.Responses[len(nested):]...), txn.Header.Revision, nil
}

// doForEach runs an op for each entry, in as many requests as that takes.
func (m *member) doForEach(ctx context.Context, entries []entry, opFor func(*entry) (clientv3.Op, error)) (err error) {
	for len(entries) > 0 && err == nil {
		ops := make([]clientv3.Op, fitting(entries, func(e entry) string { return e.key }))
		for i := 0; i < len(ops) && err == nil; i++ {
			ops[i], err = opFor(&entries[i])
		}
		if err == nil {
			_, _, err = m.do(ctx, nil, ops...)
		}
		entries = entries[len(ops):]
	}
	return err
}

// fitting returns how many of the first items fit in etcd's 1.5 MiB for a request. The
// ops for one have its name up to eight times, and escaping may triple that.
func fitting[T any](items []T, name func(T) string) int {
	room := 1 << 20
	for i, item := range items {
		if room -= 24*len(name(item)) + 1500; room < 0 || i == maxBatch {
			return max(i, 1)
		}
	}
	return len(items)
}

func getAll(prefix string) clientv3.Op { return clientv3.OpGet(prefix, clientv3.WithPrefix()) }

// remove deletes a ticket with its mark.
func remove(key string) clientv3.Op {
	return clientv3.OpDelete(key, clientv3.WithRange(clientv3.GetPrefixRangeEnd(key+brokenMark)))
}

// createdAt holds if key is the one made at that revision, or is absent and that is 0.
func createdAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", revision)
}

func changedAt(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

func when(condition clientv3.Cmp, then clientv3.Op, otherwise ...clientv3.Op) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{condition}, []clientv3.Op{then}, otherwise)
}
