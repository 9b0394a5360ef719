package redislock

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// keepAlive is engine.Config's KeepAlive. A heartbeat runs the script, and a dozen commands
// in it. This sends two for most locks, and stores what a heartbeat would. So every release's
// script, Status and the sweeper tell the living from the dead as before.
func (l *queueLayout) keepAlive(ctx context.Context, oldest []engine.Ticket, quiet []bool) {
	byMaster := map[*master][]pulse{}
	for i, t := range oldest {
		key := l.key(t.Lock)
		m, err := l.backend.topology.masterOf(ctx, key)
		if err != nil {
			return
		}
		byMaster[m] = append(byMaster[m], pulse{ticket: &oldest[i], key: key, quiet: &quiet[i]})
	}
	var masters sync.WaitGroup
	for m, pulses := range byMaster {
		if m.watcher.hearsNothing() { // waiting for it would let the waiters on other masters lapse
			continue
		}
		masters.Go(func() {
			// After a failure no lock is quiet, and their heartbeats deal with it.
			_ = m.withConn(func(c *conn) error { return l.sendPulses(ctx, c, pulses) })
		})
	}
	masters.Wait()
}

func (l *queueLayout) sendPulses(ctx context.Context, c *conn, pulses []pulse) error {
	now, err := c.Time(ctx).Result()
	if err != nil {
		return err
	}
	owner, until := markOwner+l.backend.owner.name, now.Add(engine.Liveness).UnixMilli()
	cmds := make([]redis.Cmder, 0, 2*len(pulses))
	for i := range pulses {
		cmds = pulses[i].appendCommands(ctx, cmds, owner, until, -until)
	}
	if err := c.send(ctx, cmds...); err != nil {
		return err
	}
	for i := range pulses {
		*pulses[i].quiet = pulses[i].isQuiet()
	}
	return nil
}

// pulse is what keepAlive asks about one lock. queue.lua describes the scores.
type pulse struct {
	ticket *engine.Ticket
	key    string
	quiet  *bool

	// prolonged is 1 if the owner was there, and now lasts longer.
	prolonged *redis.IntCmd
	// ending counts the holders who expire before the owner would. An offer lasts no longer
	// than that, so it counts too, whether it is ours or a dead waiter's.
	ending *redis.IntCmd
	// blockers, for a ticket that tolerates others, counts the holders who keep it out. If
	// they are too few, it waits behind another waiter, who may die.
	blockers       *redis.IntCmd
	blockersNeeded int64
	// records, for Once, is 1 if the lock may have one.
	records *redis.IntCmd
}

// appendCommands takes its shared arguments as interfaces, so that they are allocated once.
func (p *pulse) appendCommands(ctx context.Context, cmds []redis.Cmder, owner, until, minusUntil any) []redis.Cmder {
	add := func(args ...any) *redis.IntCmd {
		cmd := redis.NewIntCmd(ctx, args...)
		cmds = append(cmds, cmd)
		return cmd
	}
	// With LT, a request that arrives late cannot bring the owner's end forward.
	p.prolonged = add("zadd", &p.key, "xx", "lt", "ch", minusUntil, owner)
	p.ending = add("zcount", &p.key, int64(expiryScores), until)
	switch limit := p.ticket.Limit; limit {
	case 1:
	case driver.Unlimited:
		p.blockers, p.blockersNeeded = add("zcount", &p.key, 1, 1), 1 // an exclusive holder
	default:
		p.blockers, p.blockersNeeded = add("zcount", &p.key, 1, driver.Unlimited), int64(limit)
	}
	if p.ticket.Once {
		p.records = add("exists", p.key+recordSuffix)
	}
	return cmds
}

func (p *pulse) isQuiet() bool {
	isNone := func(count *redis.IntCmd) bool { return count.Err() == nil && count.Val() == 0 }
	isBlocked := p.blockers == nil || p.blockers.Val() >= p.blockersNeeded
	isUnrecorded := p.records == nil || isNone(p.records)
	return p.prolonged.Val() == 1 && isNone(p.ending) && isBlocked && isUnrecorded
}
