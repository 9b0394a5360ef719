package main

import (
	"context"
	"time"
)

// withoutOnce is distlock without Once. It runs only where a target names it.
const withoutOnce = "without-Once"

const onceWindow = time.Hour

// onceRow shows what it costs to look for a record and to write one, at every call.
func onceRow(fresh workload) row {
	fresh.Once = true
	return row{id: "once-new", workload: fresh, peers: "^$", targets: []target{{rate, withoutOnce, 0.8}}}
}

func openWithoutOnce(j job) (locker, error) {
	j.Once = false
	return openDistlock(j)
}

// forgetRecords deletes a run's records, which would weigh on the runs after it.
func forgetRecords(j job) error {
	const step = 10_000
	client, ctx := newRedis(j.Addrs...), context.Background()
	defer client.Close()
	for cursor := uint64(0); ; {
		keys, next, err := client.Scan(ctx, cursor, "*:once", step).Result()
		if err == nil && len(keys) > 0 {
			err = client.Del(ctx, keys...).Err()
		}
		if cursor = next; err != nil || cursor == 0 {
			return err
		}
	}
}
