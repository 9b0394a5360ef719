package backendtest

import (
	"context"
	"slices"
	"sync"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/driver"
)

// ledger watches guarded functions, and fails the test when those that run
// together exceed a limit or a token fails to rise.
type ledger struct {
	world *world

	mu     sync.Mutex
	inside map[distlock.Key][]*visit
	tokens map[distlock.Key]int64 // of the last exclusive holder
}

// visit is one run of a guarded function.
type visit struct {
	by    *process
	limit int
	token int64 // zero if it need not rise
}

func (w *world) newLedger() *ledger {
	return &ledger{world: w, inside: map[distlock.Key][]*visit{}, tokens: map[distlock.Key]int64{}}
}

// mode returns the option that gives a ticket this limit.
func mode(limit int) distlock.Option {
	if limit == driver.Unlimited {
		return distlock.Shared()
	}
	return distlock.MaxHolders(limit)
}

// do runs work under the keys, as a visit to each.
func (l *ledger) do(ctx context.Context, p *process, keys []distlock.Key, limit int, work func(), opts ...distlock.Option) error {
	return p.Do(ctx, distlock.All(keys...), func(ctx context.Context) error {
		for i, key := range keys {
			if slices.Contains(keys[:i], key) {
				continue
			}
			token, err := l.world.tokenOf(ctx, key)
			if err != nil {
				return err
			}
			defer l.enter(key, &visit{p, limit, token})()
		}
		work()
		return nil
	}, append(opts, mode(limit))...)
}

func (l *ledger) enter(key distlock.Key, v *visit) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inside[key] = append(l.inside[key], v)
	if holders, limit := countHolders(l.inside[key]); holders > limit {
		l.world.Errorf("%v has %d holders, and one of them tolerates %d", key, holders, limit)
	}
	if v.limit == 1 && v.token != 0 {
		if v.token <= l.tokens[key] {
			l.world.Errorf("%v: token %d follows %d", key, v.token, l.tokens[key])
		}
		l.tokens[key] = v.token
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.inside[key] = slices.DeleteFunc(l.inside[key], func(other *visit) bool { return other == v })
	}
}

// countHolders counts the readers of one process once, as they may share a ticket.
func countHolders(visits []*visit) (holders, limit int) {
	limit = driver.Unlimited
	reading := map[*process]bool{}
	for _, v := range visits {
		if limit = min(limit, v.limit); v.limit == driver.Unlimited {
			reading[v.by] = true
		} else {
			holders++
		}
	}
	return holders + len(reading), limit
}
