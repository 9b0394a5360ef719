package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/testserver"
)

const etcd store = "etcd"

func etcdRows(hot, fresh workload) []row {
	return []row{
		{id: "etcd-hot", workload: hot.on(etcd), targets: []target{{rate, fastestPeer, 10}, {rate, mutex, 0.8}}},
		{id: "procs-etcd", workload: hot.on(etcd).separate(), targets: []target{{rate, mutex, untargeted}}},
		{id: "etcd-4x1", workload: hot.on(etcd).by(4, 1)},
		{id: "etcd-new", workload: fresh.on(etcd), targets: []target{{rate, fastestPeer, 2}}},
		{id: "etcd-lone", workload: fresh.on(etcd).by(1, 1), targets: []target{{rate, fastestPeer, 0.9}}},
	}
}

func (b *bench) startEtcd(plain site) (site, error) {
	server, err := testserver.StartEtcd()
	if err != nil {
		return site{}, err
	}
	b.closers = append(b.closers, server.Close)
	var status struct{ Version string }
	err = server.Call("maintenance/status", "{}", &status)
	b.note("etcd %s, one server that syncs its log to disk", status.Version)
	return site{URL: server.URL(), Addrs: []string{server.Addr()}, StockAddr: plain.StockAddr}, err
}

func newEtcd(at site) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: at.Addrs, Logger: zap.NewNop()})
}

// openEtcdMutex gives each caller a session of its own, since a Mutex does not exclude
// callers who share one.
func openEtcdMutex(j job) (locker, error) {
	client, err := newEtcd(j.site)
	if err != nil {
		return locker{}, err
	}
	sessions := make(chan *concurrency.Session, j.Callers)
	for range j.Callers {
		session, err := concurrency.NewSession(client, concurrency.WithTTL(int(peerTTL.Seconds())))
		if err != nil {
			return locker{}, errors.Join(err, client.Close())
		}
		sessions <- session
	}
	closeAll := func() (err error) {
		for range len(sessions) {
			err = errors.Join(err, (<-sessions).Close())
		}
		return errors.Join(err, client.Close())
	}
	return locker{close: closeAll, do: func(ctx context.Context, key int64, body func(context.Context) error) error {
		session := <-sessions
		defer func() { sessions <- session }()
		wait, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		lock := concurrency.NewMutex(session, "/mutex/"+lockName(key))
		if err := lock.Lock(wait); err != nil {
			return refusal(wait, err)
		}
		return errors.Join(body(ctx), lock.Unlock(ctx))
	}}, nil
}

// etcdLeases counts the leases of a Backend that holds 10,000 keys and one that awaits them.
func etcdLeases(ctx context.Context, r rig) (findings []finding, err error) {
	client, err := newEtcd(r.site)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	const keys = 10_000
	before, err := client.Leases(ctx) // the waiters' Backend is open already
	if err != nil {
		return nil, err
	}
	alone, err := loneRate(ctx, r.locks, 2*time.Second)
	if err != nil {
		return nil, err
	}
	err = r.awaitEach(ctx, keys, func() error {
		time.Sleep(5 * time.Second)
		during, rateErr := loneRate(ctx, r.locks, 5*time.Second)
		after, err := client.Leases(ctx)
		if err == nil {
			added := slices.DeleteFunc(after.Leases, func(l clientv3.LeaseStatus) bool { return slices.Contains(before.Leases, l) })
			findings = []finding{atMost("new leases", float64(len(added)), 1), {
				what: "a lone caller's rate", ours: rate.show(during), against: "without them " + rate.show(alone), ratio: showRatio(during / alone),
			}}
		}
		return errors.Join(rateErr, err)
	})
	return findings, err
}

// etcdFlat takes new keys for 20 times -duration, with a compaction after each fifth of
// that. It compares the last quarter before each compaction with the first after one.
func etcdFlat(ctx context.Context, r rig) ([]finding, error) {
	ctx = context.WithoutCancel(ctx) // it may run for longer than other costs
	client, err := newEtcd(r.site)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var early, late []float64
	for range 5 {
		var quarters [4]float64
		for i := range quarters {
			if quarters[i], err = newKeysRate(ctx, r.locks, r.duration); err != nil {
				return nil, err
			}
		}
		log.Printf("etcd-flat: %.0f calls a second", quarters)
		early, late = append(early, quarters[0]), append(late, quarters[3])
		latest, err := client.Get(ctx, "any")
		if err == nil {
			_, err = client.Compact(ctx, latest.Header.Revision, clientv3.WithCompactPhysical())
		}
		if err != nil {
			return nil, err
		}
	}
	ratio := median(late) / median(early)
	return []finding{{
		what: "rate before a compaction", ours: rate.show(median(late)), against: "after one " + rate.show(median(early)),
		ratio: showRatio(ratio), target: "≥ 0.8×", verdict: metIf(ratio >= 0.8),
	}}, nil
}

// newKeysRate returns the calls a second of 256 callers on new keys.
func newKeysRate(ctx context.Context, locks *distlock.Locker, length time.Duration) (float64, error) {
	var calls atomic.Int64
	var callers errgroup.Group
	began := time.Now()
	for range 256 {
		callers.Go(func() (err error) {
			for ; err == nil && time.Since(began) < length; calls.Add(1) {
				err = locks.Do(ctx, scope.Key(rand.Int64()), nothing)
			}
			return err
		})
	}
	err := callers.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds(), err
}
