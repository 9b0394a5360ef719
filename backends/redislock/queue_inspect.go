package redislock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// The bounds of the ranges of scores in queue.lua.
const (
	waiterScores   = 1e15
	followerScores = 1e10
	scanStep       = 1000
)

var errNotALock = errors.New("the key holds something other than a lock")

func (l *queueLayout) status(ctx context.Context, lock string) (status driver.Status, err error) {
	key := l.key(lock)
	err = l.backend.read(ctx, key, func(server redis.Cmdable) error {
		now, err := server.Time(ctx).Result()
		if err == nil {
			status, err = readStatus(ctx, server, key, now)
		}
		return err
	})
	return status, err
}

func readStatus(ctx context.Context, client redis.Cmdable, key string, now time.Time) (driver.Status, error) {
	for {
		kind, err := client.Type(ctx, key).Result()
		var status driver.Status
		switch {
		case err != nil || kind == "none":
		case kind == "string":
			status, err = loneStatus(ctx, client, key)
		case kind == "zset":
			status, err = queueStatus(ctx, client, key, now)
		default:
			err = errNotALock
		}
		if !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "WRONGTYPE") {
			return status, err
		}
		// The key changed its form between two reads.
	}
}

func loneStatus(ctx context.Context, client redis.Cmdable, key string) (driver.Status, error) {
	value, err := client.Get(ctx, key).Result()
	if err != nil {
		return driver.Status{}, err
	}
	split := min(timeDigits, len(value))
	token, err := strconv.ParseInt(value[:split], 10, 64)
	t, ok := parseTicket(value[split:])
	if err != nil || !ok {
		return driver.Status{}, errNotALock
	}
	return driver.Status{Holders: []driver.Holder{t.holder(token)}}, nil
}

func (t storedTicket) holder(token int64) driver.Holder {
	return driver.Holder{Process: t.process, Mode: t.mode, Token: token, Since: time.UnixMicro(token)}
}

// queueStatus reads the set in steps, so a long queue does not block the server.
func queueStatus(ctx context.Context, client redis.Cmdable, key string, now time.Time) (driver.Status, error) {
	scores := map[string]float64{}
	scan := client.ZScan(ctx, key, 0, "", scanStep).Iterator()
	for pair := range slices.Chunk(slices.Collect(scan.Vals(ctx)), 2) {
		scores[pair[0]], _ = strconv.ParseFloat(pair[len(pair)-1], 64)
	}
	return describeQueue(scores, float64(now.UnixMilli())), scan.Err()
}

// describeQueue leaves out who has expired, as the next operation will.
func describeQueue(scores map[string]float64, now float64) (status driver.Status) {
	for member, score := range scores {
		t, ok := parseTicket(member)
		if !ok || strings.ContainsAny(member[:1], "+<!=#") || score < now || score > waiterScores && -scores["@"+t.owner] < now {
			continue
		}
		status.Waiting += int(max(scores["+"+member]-followerScores, 0))
		token, claimed := scores["#"+member]
		if !claimed {
			status.Waiting++
			continue
		}
		holder := t.holder(int64(-token))
		_, holder.Kept = scores["="+member]
		_, holder.Broken = scores["!"+member]
		status.Holders = append(status.Holders, holder)
	}
	slices.SortFunc(status.Holders, func(a, b driver.Holder) int { return cmp.Compare(a.Token, b.Token) })
	return status
}

func (l *queueLayout) list(ctx context.Context, prefix string) ([]string, error) {
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	pattern := l.keysPrefix + literal.Replace(l.escaper.Replace(prefix)) + "*}"
	var mu sync.Mutex
	var locks []string
	err := l.backend.topology.forEachMaster(ctx, func(ctx context.Context, m *master) error {
		return m.withConn(func(c *conn) error {
			scan := c.Scan(ctx, 0, pattern, scanStep).Iterator()
			for key := range scan.Vals(ctx) {
				if lock, err := url.PathUnescape(key[len(l.keysPrefix) : len(key)-1]); err == nil && lock != "" {
					mu.Lock()
					locks = append(locks, lock)
					mu.Unlock()
				}
			}
			return scan.Err()
		})
	})
	return locks, err
}

func (l *queueLayout) breakHolders(ctx context.Context, lock string) error {
	done := make(chan error, 1)
	l.backend.topology.submit(op{key: l.key(lock), verb: verbBreak, asker: askerFunc(func(r result) { done <- r.err })})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("no answer from Redis: %w", ctx.Err())
	}
}
