package main

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

// A site is where a running store is reached.
type site struct {
	URL       string   // for distlock
	Addrs     []string // for peers
	StockAddr string   // the Redis of the stock body
	Database  string   // the URL of the sale's PostgreSQL
}

func redisAt(addr string) site {
	return site{URL: "redis://" + addr, Addrs: []string{addr}, StockAddr: addr}
}

// site returns a store's addresses, and starts its servers on first use.
func (b *bench) site(s store) (site, error) {
	if at, ok := b.sites[s]; ok {
		return at, nil
	}
	at, err := b.start(s)
	if err != nil {
		return site{}, fmt.Errorf("starting %s: %w", s, err)
	}
	b.sites[s] = at
	if s == zooKeeper {
		err = b.warmZooKeeper()
	}
	return at, err
}

func (b *bench) start(s store) (site, error) {
	switch s {
	case oneRedis:
		server, err := b.startRedis()
		if err != nil {
			return site{}, err
		}
		info, err := server.Info("server")
		if err != nil {
			return site{}, err
		}
		trip, err := roundTrip(server.Addr())
		b.note("Redis %s, with a round trip of %s", info["redis_version"], showTime(float64(trip)))
		return redisAt(server.Addr()), err
	case replicated:
		servers, err := testserver.StartReplicated(1)
		if err != nil {
			return site{}, err
		}
		b.closers = append(b.closers, servers.Close)
		return redisAt(servers.Master.Addr()), nil
	case farReplica:
		return b.startFarReplica()
	}

	// The others leave the stock in the plain Redis.
	plain, err := b.site(oneRedis)
	if err != nil {
		return site{}, err
	}
	switch s {
	case redisAndPostgres:
		return b.startSale(plain)
	case postgres:
		return b.startPostgres(plain)
	case slowRedis:
		return b.startLink(s, route{plain.StockAddr, time.Millisecond})
	case farRedis:
		return b.startLink(s, route{plain.StockAddr, 4500 * time.Microsecond})
	case cluster:
		servers, err := testserver.StartCluster(0)
		if err != nil {
			return site{}, err
		}
		b.closers = append(b.closers, servers.Close)
		at := site{URL: servers.URL(), StockAddr: plain.StockAddr}
		for _, node := range servers.Nodes {
			at.Addrs = append(at.Addrs, node.Addr())
		}
		return at, nil
	case etcd:
		return b.startEtcd(plain)
	case zooKeeper:
		server, err := testserver.StartZooKeeper(testserver.Production())
		if err != nil {
			return site{}, err
		}
		b.closers = append(b.closers, server.Close)
		about, err := server.Command("srvr")
		b.note("ZooKeeper %s, one server that syncs its log to disk", firstMatch(`version: ([\d.]+)`, about))
		return site{URL: server.URL(), Addrs: []string{server.Addr()}, StockAddr: plain.StockAddr}, err
	default:
		return site{URL: "mem://", StockAddr: plain.StockAddr}, nil
	}
}

// startFarReplica starts a master at hand, whose replica follows it through a slow link.
func (b *bench) startFarReplica() (site, error) {
	master, err := b.startRedis()
	if err != nil {
		return site{}, err
	}
	replica, err := b.startRedis()
	if err != nil {
		return site{}, err
	}
	link, err := b.startLink(farReplica, route{master.Addr(), time.Millisecond})
	if err != nil {
		return site{}, err
	}
	host, port, err := net.SplitHostPort(link.Addrs[0])
	if err != nil {
		return site{}, err
	}
	if err := replica.Do("replicaof", host, port).Err(); err != nil {
		return site{}, err
	}
	return redisAt(master.Addr()), master.AwaitReplicas(1)
}

func (b *bench) startRedis() (*testserver.Redis, error) {
	server, err := testserver.StartRedis()
	if err == nil {
		b.closers = append(b.closers, server.Close)
	}
	return server, err
}

// startLink puts a Redis at a distance, for locks and stock alike.
func (b *bench) startLink(s store, r route) (site, error) {
	link, err := startAs(b.program, "link")
	if err != nil {
		return site{}, err
	}
	b.closers = append(b.closers, link.Close)
	var addr string
	if err := link.ask(r, &addr); err != nil {
		return site{}, err
	}
	trip, err := roundTrip(addr)
	b.note("%s has a relay that delays replies, with a round trip of %s", s, showTime(float64(trip)))
	return redisAt(addr), err
}

// roundTrip returns the median time of a PING on an idle link.
func roundTrip(addr string) (time.Duration, error) {
	client := newRedis(addr)
	defer client.Close()
	var trips []time.Duration
	for range 201 {
		began := time.Now()
		if err := client.Ping(context.Background()).Err(); err != nil {
			return 0, err
		}
		trips = append(trips, time.Since(began))
	}
	return median(trips), nil
}

// warmZooKeeper has the server's JVM compile the paths that single requests and
// batches take, so that the first contender does not pay for it.
func (b *bench) warmZooKeeper() error {
	for _, c := range []contender{{name: "go-zookeeper", open: openGoZooKeeper}, {name: "batches", open: openDistlock}} {
		if _, err := b.run(c, workload{Store: zooKeeper, Processes: 2, Callers: 8, Keys: 16}, b.warm/2); err != nil {
			return err
		}
	}
	return nil
}
