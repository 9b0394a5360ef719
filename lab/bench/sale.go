package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/testserver"
)

// The sale: one product in PostgreSQL, where each call adds an order and lowers
// the stock. distlock is WrapBatch here, and a wait ends with the answer.

const redisAndPostgres store = "Redis, with a sale in PostgreSQL"

// The contenders of the sale alone.
const (
	fencedBatch  = "distlock-fenced" // not a peer: WrapBatch with the fence
	plainDo      = "distlock-Do"
	oneStatement = "one-statement"
	forUpdate    = "for-update"
)

func saleRows() []row {
	sale := workload{Store: redisAndPostgres, Processes: 4, Callers: 64, Keys: 1, Separate: true, WrapBatch: true}
	const peers = "^(" + plainDo + "|" + oneStatement + "|" + forUpdate + "|bsm-10ms)$"
	fenced := target{rate, fencedBatch, untargeted}
	return []row{
		{id: "sale", workload: sale, peers: peers, everyPeer: true, targets: []target{
			{rate, fastestPeer, 20}, {rate, mutex, 20}, {p99, anyPeer, 0.1}, {p99, mutex, 0.1}, fenced,
		}},
		{id: "sale-4x256", workload: sale.by(4, 256), peers: "^" + forUpdate + "$", targets: []target{{rate, forUpdate, 60}}},
		{id: "sale-http", workload: sale.via(overHTTP), peers: peers, everyPeer: true, targets: []target{{rate, fastestPeer, 5}}},
	}
}

func (w workload) isSale() bool { return w.Store == redisAndPostgres }

func openFencedSale(j job) (locker, error) { return openBatchedSale(j, fencedRead) }

func openOneStatement(j job) (locker, error) { return withoutLock(j, j.till.sellInOneStatement) }

func openForUpdate(j job) (locker, error) {
	return withoutLock(j, func(ctx context.Context, product int64) error { return j.till.sell(ctx, lockingRead, product, 1) })
}

func withoutLock(j job, sell keyFn) (locker, error) {
	lock, err := openUnguarded(j)
	lock.sell = sell
	return lock, err
}

func openBatchedSale(j job, begin beginning) (locker, error) {
	lock, err := openDo(j)
	if err != nil {
		return lock, err
	}
	key := func(_ context.Context, product int64) distlock.Key { return scope.Key(product) }
	buy := distlock.WrapBatch(lock.own, key, func(ctx context.Context, products []int64) ([]distlock.Result[struct{}], error) {
		return make([]distlock.Result[struct{}], len(products)), j.till.sell(ctx, begin, products[0], len(products))
	})
	lock.sell = func(ctx context.Context, product int64) error {
		_, err := buy(ctx, product)
		if errors.Is(err, distlock.ErrBusy) {
			return errTimeout
		}
		return err
	}
	return lock, nil
}

// connectSeller is connect for the sale.
func (l *load) connectSeller(c contender) (err error) {
	j := l.job
	if j.till, err = openTill(j.Database); err != nil {
		return err
	}
	l.closers = append(l.closers, j.till.Close)
	lock, err := c.open(j)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, lock.close)
	if lock.sell == nil {
		lock.sell = func(ctx context.Context, product int64) error {
			return lock.do(ctx, product, func(ctx context.Context) error { return j.till.sell(ctx, plainRead, product, 1) })
		}
	}
	sell := func(ctx context.Context, product int64) error {
		err := lock.sell(ctx, product)
		if err == nil {
			atomic.AddInt64(&l.tally.Sales, 1)
		}
		return err
	}
	in := instance{request: func(product int64) error { return sell(context.Background(), product) }}
	if l.Via == overHTTP {
		var stop func() error
		in.request, stop = serveHTTP(l.workload, locker{}, sell)
		l.closers = append(l.closers, stop)
	}
	l.instances = append(l.instances, in)
	return l.fillPools(lock, j.till.pool.Ping)
}

// audited has do carry out a sale on new tables, and then checks the books.
func audited(j job, do func(job) (tally, error)) (tally, error) {
	books, err := openTill(j.Database)
	if err != nil {
		return tally{}, err
	}
	defer books.Close()
	if err := books.reset(j.FirstKey); err != nil {
		return tally{}, err
	}
	t, err := do(j)
	if err != nil {
		return t, err
	}
	return t, books.audit(t.Sales)
}

// startSale adds a PostgreSQL to the site of the locks.
func (b *bench) startSale(at site) (site, error) {
	server, err := testserver.StartPostgres(testserver.Production())
	if err != nil {
		return site{}, err
	}
	b.closers = append(b.closers, server.Close)
	version, err := server.SQL("SHOW server_version")
	b.note("PostgreSQL %s, which syncs each commit to disk, with %d connections from each process", firstMatch(`([\d.]+)`, version), tillConnections)
	at.Database = server.URL()
	return at, err
}

// saleSection is published by a run of its own, so it has its own set-up.
func saleSection() section {
	return section{performanceFile, "sale", func(notes []string, results []result) string {
		return saleTable(results).markdown() + "\n" + bullets(notes)
	}}
}

// saleTable has every contender of each shape of the sale.
func saleTable(results []result) table {
	labels := map[string]string{
		subject: "`WrapBatch`", fencedBatch: "`WrapBatch`, fenced", plainDo: "`Do`", mutex: "an in-process mutex",
		oneStatement: "one SQL statement, no lock", forUpdate: "`SELECT FOR UPDATE`", "bsm-10ms": "bsm/redislock",
	}
	shapes := map[string]string{"sale": "4 processes of 64 callers", "sale-4x256": "4 of 256", "sale-http": "4 of 64, through HTTP"}
	t := table{{"Callers", "Contender", "Sales", "p99 wait", "`WrapBatch` is"}}
	for _, r := range results {
		shape, ours := shapes[r.id], r.standings[0]
		for _, s := range ranked(r.standings, rate) {
			ratio := showRatio(ours.value(rate) / s.value(rate))
			if s == ours {
				ratio = ""
			}
			t, shape = append(t, []string{shape, labels[s.name], showRate(s), p99.show(s.value(p99)), ratio}), ""
		}
	}
	return t
}
