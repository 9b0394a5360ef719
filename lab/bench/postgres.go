package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/distlock/distlock/internal/testserver"
)

// Locks kept in PostgreSQL, and the ways in which people keep them there by hand.

const (
	postgres store = "PostgreSQL"

	advisory = "advisory"
	leaseRow = "lease-row"
)

func postgresRows(hot, fresh workload) []row {
	hot, fresh = hot.on(postgres), fresh.on(postgres)
	return []row{
		{id: "pg-hot", workload: hot, everyPeer: true, targets: []target{{rate, mutex, 0.8}, {p99, anyPeer, 1}}},
		{id: "procs-pg", workload: hot.separate(), peers: "^" + advisory, targets: []target{{rate, mutex, untargeted}}},
		{id: "pg-new", workload: fresh, everyPeer: true, targets: []target{{rate, fastestPeer, 2}}},
		{id: "pg-lone", workload: fresh.by(1, 1), peers: "^(advisory|row-lock|lease-row)$", everyPeer: true, targets: []target{
			{rate, leaseRow, 1}, {rate, advisory, untargeted},
		}},
	}
}

func postgresCosts() []cost {
	return []cost{
		{"pg-connections", "10,000 locks held and 10,000 waiters", postgres, connectionsUnderLoad},
		{"pg-flat", "new keys for 20 times -duration", postgres, flatUnderChurn},
	}
}

func postgresContenders() []contender {
	onPostgres := func(w workload) bool { return w.Store == postgres }
	const each, few = 0, 16 // connections in a process: one for each caller, or few enough for the cores
	return []contender{
		{advisory, onPostgres, withPool(each, underAdvisoryLock)},
		{advisory + "-16", onPostgres, withPool(few, underAdvisoryLock)},
		{"row-lock", onPostgres, withPool(few, underRowLock)},
		{leaseRow, onPostgres, withPool(few, underLeaseRow)},
	}
}

func (b *bench) startPostgres(plain site) (site, error) {
	server, err := testserver.StartPostgres(testserver.Production(), testserver.Config("max_connections = 600"))
	if err != nil {
		return site{}, err
	}
	b.closers = append(b.closers, server.Close)
	version, err := server.SQL(`CREATE TABLE row_locks (key bigint PRIMARY KEY);
		CREATE TABLE leases (key bigint PRIMARY KEY, holder bigint, until timestamptz); SHOW server_version`)
	b.note("PostgreSQL %s, with its default durability", firstMatch(`([\d.]+)`, version))
	return site{URL: server.URL(), StockAddr: plain.StockAddr}, err
}

// A sqlLock runs body under a lock, for which it waits until wait ends.
type sqlLock func(ctx, wait context.Context, pool *pgxpool.Pool, key int64, body func(context.Context) error) error

func withPool(size int, under sqlLock) func(job) (locker, error) {
	return func(j job) (locker, error) {
		connections := j.Callers
		if size > 0 {
			connections = min(size, connections)
		}
		pool, err := pgxpool.New(context.Background(), fmt.Sprintf("%s&pool_min_conns=%d&pool_max_conns=%[2]d", j.URL, connections))
		for began := time.Now(); err == nil && int(pool.Stat().IdleConns()) < connections; time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > time.Minute {
				err = errors.New("the pool does not fill")
			}
		}
		return locker{close: func() error { pool.Close(); return nil }, do: func(ctx context.Context, key int64, body func(context.Context) error) error {
			wait, cancel := context.WithTimeout(ctx, maxWait)
			defer cancel()
			return under(ctx, wait, pool, key, body)
		}}, err
	}
}

func underAdvisoryLock(ctx, wait context.Context, pool *pgxpool.Pool, key int64, body func(context.Context) error) error {
	conn, err := pool.Acquire(wait)
	if err != nil {
		return refusal(wait, err)
	}
	defer conn.Release()
	if _, err := conn.Exec(wait, `SELECT pg_advisory_lock($1)`, key); err != nil {
		return refusal(wait, err)
	}
	err = body(ctx)
	_, unlockErr := conn.Exec(ctx, `SELECT pg_advisory_unlock($1)`, key)
	return errors.Join(err, unlockErr)
}

// underRowLock makes the row if it is new. It rolls back, which waits for no disk.
func underRowLock(ctx, wait context.Context, pool *pgxpool.Pool, key int64, body func(context.Context) error) error {
	tx, err := pool.Begin(wait)
	if err != nil {
		return refusal(wait, err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a connection that fails lets go too
	found, err := tx.Exec(wait, `SELECT FROM row_locks WHERE key = $1 FOR UPDATE`, key)
	if err == nil && found.RowsAffected() == 0 {
		_, err = tx.Exec(wait, `INSERT INTO row_locks VALUES ($1)`, key)
	}
	if err != nil {
		return refusal(wait, err)
	}
	return body(ctx)
}

// underLeaseRow polls every 10 ms. A poll that fails writes nothing.
func underLeaseRow(ctx, wait context.Context, pool *pgxpool.Pool, key int64, body func(context.Context) error) error {
	for holder := rand.Int64(); wait.Err() == nil; time.Sleep(10 * time.Millisecond) {
		taken, err := pool.Exec(ctx, `WITH expired AS (DELETE FROM leases WHERE key = $1 AND until < now())
			INSERT INTO leases VALUES ($1, $2, now() + $3) ON CONFLICT DO NOTHING`, key, holder, peerTTL)
		if err != nil {
			return err
		}
		if taken.RowsAffected() == 1 {
			err = body(ctx)
			_, unlockErr := pool.Exec(ctx, `DELETE FROM leases WHERE key = $1 AND holder = $2`, key, holder)
			return errors.Join(err, unlockErr)
		}
	}
	return errTimeout
}

// count returns the number that a statement gives.
func (r rig) count(ctx context.Context, sql string) (n float64, err error) {
	conn, err := pgx.Connect(ctx, r.URL+"&application_name=count")
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, sql).Scan(&n)
	return n, err
}

// connectionsUnderLoad counts those of a Backend that holds 10,000 keys and one that awaits them.
func connectionsUnderLoad(ctx context.Context, r rig) (findings []finding, err error) {
	const keys, backends = 10_000, 2
	alone, err := loneRate(ctx, r.locks, 2*time.Second)
	if err != nil {
		return nil, err
	}
	err = r.awaitEach(ctx, keys, func() error {
		var most float64
		for range 30 {
			open, err := r.count(ctx, `SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND application_name <> 'count'`)
			if err != nil {
				return err
			}
			most = max(most, open)
			time.Sleep(100 * time.Millisecond)
		}
		during, err := loneRate(ctx, r.locks, 3*time.Second)
		findings = []finding{atMost("connections a Backend", most/backends, 4), {
			what: "a lone caller's rate", ours: rate.show(during), against: "without them " + rate.show(alone), ratio: showRatio(during / alone),
		}}
		return err
	})
	return findings, err
}

// flatUnderChurn compares the last quarter of a run with the first.
func flatUnderChurn(ctx context.Context, r rig) ([]finding, error) {
	const windows = 20
	ctx = context.WithoutCancel(ctx) // it may run for longer than other costs
	var rates, sizes [windows]float64
	for i := range windows {
		var rateErr, sizeErr error
		rates[i], rateErr = newKeysRate(ctx, r.locks, r.duration)
		sizes[i], sizeErr = r.count(ctx, `SELECT pg_total_relation_size('distlock.distlock_tickets')`)
		if err := errors.Join(rateErr, sizeErr); err != nil {
			return nil, err
		}
		log.Printf("pg-flat: %.0f calls a second, and a table of %.1f MB", rates[i], sizes[i]/1e6)
	}
	const quarter = windows / 4
	firstRate, lastRate := median(rates[:quarter]), median(rates[windows-quarter:])
	firstSize, lastSize := slices.Max(sizes[:quarter]), slices.Max(sizes[windows-quarter:])
	return []finding{
		{"rate at the end", rate.show(lastRate), "at the start: " + rate.show(firstRate), showRatio(lastRate / firstRate), "≥ 0.8×", metIf(lastRate >= 0.8*firstRate)},
		{"bytes of the table at the end", showCount(lastSize), "at the start: " + showCount(firstSize), showRatio(lastSize / firstSize), "≤ 2×", metIf(lastSize <= flat*firstSize)},
	}, nil
}
