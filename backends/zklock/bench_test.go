package zklock

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// counters returns the numbers that the server keeps on its work.
func (s site) counters() map[string]float64 {
	values := map[string]float64{}
	for _, word := range []string{"srvr", "mntr"} {
		answer, err := s.server.Command(word)
		must(s.t, err)
		for line := range strings.Lines(answer) {
			if fields := strings.Fields(line); len(fields) == 2 {
				value, _ := strconv.ParseInt(fields[1], 0, 64)
				values[fields[0]] = float64(value)
			}
		}
	}
	return values
}

// meter reports the server's work for each operation, which unlike time does not
// depend on the machine. A transaction is at most one fsync.
func (s site) meter(b *testing.B) (report func()) {
	before := s.counters()
	b.ResetTimer()
	return func() {
		b.StopTimer()
		after := s.counters()
		for name, unit := range map[string]string{"Zxid:": "txns/op", "Received:": "requests/op", "zk_response_bytes": "read-B/op"} {
			b.ReportMetric((after[name]-before[name])/float64(b.N), unit)
		}
	}
}

func BenchmarkNewKeyPerCall(b *testing.B) {
	s := site{b, testserver.NewZooKeeper(b, testserver.Production()), "/bench"}
	backend, conn := s.open(), s.client()
	var keys atomic.Int64
	for _, callers := range []int{256, 1} {
		run := func(name string, call func(key string)) {
			b.Run(fmt.Sprint(name, "/callers=", callers), func(b *testing.B) {
				defer s.meter(b)()
				var calls atomic.Int64
				var group sync.WaitGroup
				for range callers {
					group.Go(func() {
						for calls.Add(1) <= int64(b.N) {
							call(fmt.Sprint(keys.Add(1)))
						}
					})
				}
				group.Wait()
			})
		}
		run("zklock", func(key string) { hold(b, backend, key, 1).release() })
		run("go-zookeeper", func(key string) {
			lock := zk.NewLock(conn, s.root+"/"+key, zk.WorldACL(zk.PermAll))
			must(b, lock.Lock())
			must(b, lock.Unlock())
		})
	}
}

// BenchmarkContendedKeys has four processes of 64 callers share a few keys.
func BenchmarkContendedKeys(b *testing.B) {
	for _, keys := range []int64{1, 100} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			s := newSite(b)
			lockers := []*distlock.Locker{distlock.New(s.open()), distlock.New(s.open()), distlock.New(s.open()), distlock.New(s.open())}
			defer s.meter(b)()
			var calls atomic.Int64
			var group sync.WaitGroup
			for i := range 256 {
				group.Go(func() {
					for calls.Add(1) <= int64(b.N) {
						key := distlock.Scope("stock").Key(rand.N(keys))
						if err := lockers[i%4].Do(b.Context(), key, func(context.Context) error { return nil }); err != nil {
							b.Error(err)
						}
					}
				})
			}
			group.Wait()
		})
	}
}

// BenchmarkLongQueue has the first ticket leave and a new one join, on one key.
func BenchmarkLongQueue(b *testing.B) {
	for _, c := range []struct {
		name     string
		limit    int32
		backends int
	}{{"waiters", 1, 1}, {"waiters", 1, 4}, {"permits", 8, 4}, {"readers", driver.Unlimited, 1}, {"readers", driver.Unlimited, 4}} {
		for _, size := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("%s=%d/backends=%d", c.name, size, c.backends), func(b *testing.B) {
				s := newSite(b)
				var backends []*Backend
				for range c.backends {
					backends = append(backends, s.open())
				}
				var line []*probe
				for i := range size {
					line = append(line, claim(b, backends[i%c.backends], "key", c.limit))
					if c.limit != driver.Unlimited {
						line[i].next()
					}
				}
				for _, p := range line {
					if c.limit == driver.Unlimited {
						p.next()
					}
				}
				defer s.meter(b)()
				for i := size; b.Loop(); i++ {
					line[0].release()
					if line = append(line[1:], claim(b, backends[i%c.backends], "key", c.limit)); c.limit != driver.Unlimited {
						line[c.limit-1].expect("granted")
					}
					line[size-1].next()
				}
			})
		}
	}
}

// BenchmarkHeldLocks reports what 100,000 held and watched locks cost the Backend.
func BenchmarkHeldLocks(b *testing.B) {
	const locks = 100_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		backend := newSite(b).open()
		probes := make([]*probe, locks)
		for i := range probes {
			probes[i] = newProbe(b, backend, fmt.Sprintf("stock:%016x", i), 1)
		}
		before := heap()
		for _, p := range probes {
			backend.Claim(&p.Ticket)
		}
		for _, p := range probes {
			p.expect("granted")
			eventually.True(b, "it is watched", func() bool {
				backend.mu.Lock()
				defer backend.mu.Unlock()
				return p.State.(*ticket).watchState == watched
			})
		}
		b.ReportMetric((heap()-before)/locks, "B/lock")
		b.ReportMetric(float64(runtime.NumGoroutine()), "goroutines")
		runtime.KeepAlive(probes)
		must(b, backend.Close())
	}
}
