package main

import (
	"fmt"
	"time"
)

// A store is a set of servers that locks are kept in.
type store string

const (
	oneRedis   store = "Redis"
	slowRedis  store = "Redis 1 ms away"
	farRedis   store = "Redis 4.5 ms away"
	replicated store = "Redis with a replica"
	farReplica store = "Redis with a replica 1 ms away"
	cluster    store = "Redis Cluster"
	zooKeeper  store = "ZooKeeper"
	memory     store = "memlock"
)

// A transport is how callers reach the guarded body. The zero one is a plain call.
type transport string

const (
	overHTTP transport = "HTTP"
	overGRPC transport = "gRPC"
)

// A workload is what every contender of a row is asked to do.
type workload struct {
	Store     store
	Processes int  // each has its own clients and its own Locker
	Separate  bool // they are operating-system processes, which needs Stock to check exclusion
	Callers   int  // in each process, calling again as soon as they are answered
	Arrivals  int  // calls a second in each process, which wait for no answer
	Keys      int  // 0 is a new key for each call
	Zipf      bool // the nth key is drawn 1/n as often as the first
	Stock     bool // the body is a Redis GET and then a SET; it needs Keys
	Fair      bool
	WrapBatch bool // distlock is called through WrapBatch, and not Do
	Once      bool
	Via       transport

	Body     time.Duration // the body also sleeps for this long; it needs Keys
	WatchCPU bool          // measure the store's CPU; it needs one Redis, and one program
}

// A row is a workload with what distlock must reach on it.
type row struct {
	id string
	workload
	targets   []target
	peers     string  // a pattern for the peers that take part; empty is all that can
	stretch   float64 // makes its runs this many times as long, so that time-outs can show
	everyPeer bool    // no qualifying, since all their figures are published
	sweep     bool    // a point of the chart: one round, and no qualifying
}

func (w workload) on(s store) workload      { w.Store = s; return w }
func (w workload) via(t transport) workload { w.Via = t; return w }
func (w workload) separate() workload       { w.Separate = true; return w }
func (w workload) fair() workload           { w.Fair = true; return w }
func (w workload) empty() workload          { w.Stock = false; return w }
func (w workload) keys(n int) workload      { w.Keys = n; return w }
func (w workload) zipf(keys int) workload   { w.Keys, w.Zipf = keys, true; return w }

func (w workload) by(processes, callers int) workload {
	w.Processes, w.Callers = processes, callers
	return w
}

func (w workload) arriving(perSecond int) workload {
	w.Callers, w.Arrivals = 0, perSecond/w.Processes
	return w
}

func allRows() []row {
	hot := workload{Store: oneRedis, Processes: 4, Callers: 64, Keys: 1, Stock: true}
	fresh := workload{Store: oneRedis, Processes: 1, Callers: 256}
	faster := func(times float64) target { return target{rate, fastestPeer, times} }
	nearCeiling := target{rate, mutex, 0.85}
	showP99 := []target{{p99, fastestPeer, untargeted}}

	rows := []row{
		{id: "hot", workload: hot, stretch: 3.5, targets: []target{
			nearCeiling, {p99, fastestPeer, 0.2}, {metric: timeouts},
		}},
		{id: "hot-empty", workload: hot.empty(), targets: []target{faster(20)}},
		{id: "hot-1ms", workload: hot.on(slowRedis), targets: []target{faster(1.7), nearCeiling}},
		{id: "hot-fair", workload: hot.fair(), peers: "^(redisson-fair|rueidislock)$", targets: []target{
			{rate, "redisson-fair", 1}, {rate, "rueidislock", 1},
		}},
		{id: "hot-replica", workload: hot.on(replicated), targets: []target{faster(2)}},
		{id: "hot-4x1", workload: hot.by(4, 1), targets: []target{{rate, "rueidislock", 1}, {longest, anyPeer, 0.5}}},
		{id: "new", workload: fresh, targets: []target{faster(2)}},
		{id: "new-1ms", workload: fresh.on(slowRedis), targets: []target{faster(1), {rate, bareLink, untargeted}}},
		{id: "new-cluster", workload: fresh.on(cluster), targets: []target{faster(1.2)}},
		{id: "keys100", workload: hot.keys(100), targets: []target{faster(1.2), {p99, fastestPeer, 0.6}}},
		{id: "lone", workload: fresh.by(1, 1), targets: []target{faster(0.9)}},
		{id: "zk-hot", workload: hot.on(zooKeeper), targets: []target{faster(10)}},
		{id: "zk-new", workload: fresh.on(zooKeeper), targets: []target{faster(2)}},
		{id: "zk-lone", workload: fresh.on(zooKeeper).by(1, 1), targets: []target{faster(0.9)}},

		{id: "http-mem", workload: fresh.on(memory).by(1, 64).via(overHTTP), targets: []target{{rate, unguarded, 0.9}}},
		{id: "grpc-mem", workload: fresh.on(memory).by(1, 64).via(overGRPC), targets: []target{{rate, unguarded, 0.9}}},
		{id: "http-hot", workload: hot.via(overHTTP)},
		{id: "grpc-hot", workload: hot.via(overGRPC)},
		{id: "procs-hot", workload: hot.separate(), targets: []target{nearCeiling}},
		{id: "procs-1ms", workload: hot.on(slowRedis).separate()},
		{id: "procs-replica", workload: hot.on(replicated).separate()},
		{id: "procs-far-replica", workload: hot.on(farReplica).separate(), targets: []target{{rate, mutex, untargeted}}},
		{id: "new-far-replica", workload: fresh.on(farReplica)},
		{id: "lone-far-replica", workload: fresh.on(farReplica).by(1, 1)},
		{id: "procs-4x1", workload: hot.by(4, 1).separate()},
		{id: "procs-keys100", workload: hot.keys(100).separate()},
		{id: "procs-zk", workload: hot.on(zooKeeper).separate()},

		{id: "shape-2x8", workload: hot.by(2, 8)},
		{id: "shape-16x4", workload: hot.by(16, 4)},
		{id: "shape-zipf", workload: hot.zipf(1000), targets: showP99},
		{id: "open-hot", workload: hot.arriving(1000), targets: []target{{p99, anyPeer, untargeted}}},
		{id: "open-zipf", workload: hot.zipf(1000).arriving(5000), targets: []target{{p99, anyPeer, untargeted}}},
	}
	rows = append(rows, wrapperRows(fresh)...)
	rows = append(rows, etcdRows(hot, fresh)...)
	rows = append(rows, postgresRows(hot, fresh)...)
	rows = append(rows, saleRows()...)
	rows = append(rows, onceRow(fresh))
	rows = append(rows, fleetRows()...)
	for _, callers := range []int{1, 4, 16, 64, 256} {
		rows = append(rows, row{
			id: fmt.Sprint("sweep-", hot.Processes*callers), workload: hot.by(hot.Processes, callers), sweep: true,
			peers:   `^(redsync.*|bsm-.*|rueidislock|redisson)$`,
			targets: []target{{rate, mutex, untargeted}},
		})
	}
	return rows
}

func (w workload) String() string {
	s := string(w.Store)
	switch {
	case w.Keys == 0:
		s += ", a new key per call"
	case w.Keys == 1:
		s += ", one hot key"
	case w.Zipf:
		s += fmt.Sprintf(", %d Zipf keys", w.Keys)
	default:
		s += fmt.Sprintf(", %d keys", w.Keys)
	}
	if w.Arrivals > 0 {
		s += fmt.Sprintf(", %d × %d arrivals/s", w.Processes, w.Arrivals)
	} else {
		s += fmt.Sprintf(", %d × %d", w.Processes, w.Callers)
	}
	if w.Separate {
		s += " in separate processes"
	}
	if w.Stock {
		s += ", stock"
	}
	if w.Body > 0 {
		s += fmt.Sprintf(", a body of %v", w.Body)
	}
	if w.Fair {
		s += ", Fair"
	}
	if w.WrapBatch {
		s += ", WrapBatch"
	}
	if w.Once {
		s += ", Once"
	}
	if w.Via != "" {
		s += ", through " + string(w.Via)
	}
	return s
}
