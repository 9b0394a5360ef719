package redislock

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// witnessNames is enough for a master with a single slot to find one, all but surely.
	witnessNames = 1 << 18
	// maxStrayNames is how many names are tried whose slots turn out to be moving or gone.
	maxStrayNames = 16
)

// placeWitness sets v's witness to the first name whose slot m serves and is not
// giving away, and to what is stored there. If that is inUse, v has both already.
func (c *cluster) placeWitness(ctx context.Context, m *master, on *conn, v *view, inUse string) error {
	for n, strays := 0, 0; n < witnessNames && strays < maxStrayNames; n++ {
		key := c.backend.witnessKey(n)
		if key == inUse {
			return nil
		}
		if client, err := c.client.MasterForKey(ctx, key); err != nil || client != m.client {
			continue
		}
		// Only a key that is absent shows that its slot is migrating.
		absent, stored := redis.NewStringCmd(ctx, "get", scratchKey(key)), redis.NewStringCmd(ctx, "get", key)
		if err := on.send(ctx, absent, stored); err != nil {
			return err
		}
		if isRedirection(absent.Err()) {
			strays++
			continue
		}
		if err := stored.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		v.witnessKey, v.witnessText = key, stored.Val()
		return nil
	}
	return errors.New("the Cluster's slots are moving, and a master has none to keep its witness in")
}

func (c *cluster) storesWithoutExpiry() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(c.masters)), (*master).storesWithoutExpiry)
}

// lastViewOf returns the newest view of a master with the given replication id, or nil.
func (c *cluster) lastViewOf(replID string) (newest *view) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, latest := range c.views {
		if v := latest.Load(); v != nil && v.sample.replID == replID && (newest == nil || v.sampledAt.After(newest.sampledAt)) {
			newest = v
		}
	}
	return newest
}

// doubtMajority returns nil only if most masters are in reach. On the small side of a
// partition, the others may be promoting a replica.
func (c *cluster) doubtMajority() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	reached := 0
	for _, m := range c.masters {
		if v := m.watcher.view.Load(); v != nil && time.Since(v.sampledAt) < 2*lookPeriod+m.timeout {
			reached++
		}
	}
	if reached <= len(c.masters)/2 {
		return errors.New("most of the Cluster's masters are out of reach")
	}
	return nil
}
