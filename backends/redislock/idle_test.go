package redislock_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestManyIdleWaitersCostFewScriptsAndStillOutliveADeadHolder(t *testing.T) {
	t.Parallel()
	const keys = 300
	server, cluster := testserver.NewRedis(t), testserver.NewCluster(t, 0, testserver.FailureTimeout(patience))
	for url, nodes := range map[string][]*testserver.Redis{server.URL(): {server}, cluster.URL(): cluster.Nodes} {
		calls := func(command string) (n int) {
			for _, node := range nodes {
				n += callsOf(t, node, command)
			}
			return n
		}
		holder, p := open(t, url, "ttl=1h"), open(t, url)
		var waiters sync.WaitGroup
		var held []*distlock.Lock
		for i := range keys {
			key := distlock.Name(fmt.Sprint(i))
			held = append(held, holder.hold(t, key))
			waiters.Go(func() {
				if err := p.enter(key, distlock.Wait(distlock.Forever)); err != nil {
					t.Error(err)
				}
			})
		}
		// Only the script sends ZMSCORE. A stall of this machine has it run for every lock.
		eventually.True(t, "two beats with fewer scripts than one had", func() bool {
			scripts, pulses := calls("zmscore"), calls("zcount")
			eventually.True(t, "two beats", func() bool { return calls("zcount") >= pulses+2*keys })
			return calls("zmscore")-scripts < keys
		})

		dying := open(t, url, "ttl=3s")
		dying.hold(t, job)
		successor := p.queue(t, job, 1)
		must(t, dying.backend.Close()) // which releases nothing
		must(t, <-successor)

		for _, lock := range held {
			must(t, lock.Release())
		}
		waiters.Wait()
	}
}
