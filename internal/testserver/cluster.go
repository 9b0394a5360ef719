package testserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/redis/go-redis/v9"
)

const clusterMasters, clusterSlots = 3, 16384

// Cluster is a Redis Cluster with three masters.
type Cluster struct {
	*site
	Nodes []*Redis // the first three start as masters
}

// StartCluster starts three masters with so many replicas each, and waits until
// all are healthy.
func StartCluster(replicasEach int, opts ...Option) (*Cluster, error) {
	return build(opts, func(s *site) (*Cluster, error) {
		c := &Cluster{site: s}
		for range clusterMasters * (1 + replicasEach) {
			if err := c.addNode(); err != nil {
				return nil, err
			}
		}
		for i, replica := range c.Nodes[clusterMasters:] {
			id, err := c.Nodes[i%clusterMasters].Do("CLUSTER", "MYID").Text()
			if err != nil {
				return nil, err
			}
			err = await("a replica to meet its master", func() error { return replica.Do("CLUSTER", "REPLICATE", id).Err() })
			if err != nil {
				return nil, err
			}
		}
		return c, c.AwaitHealthy()
	})
}

// URL returns a redis+cluster:// URL that lists every node.
func (c *Cluster) URL() string { return c.redisURL("+cluster", c.Nodes, url.Values{}).String() }

// Masters waits until the running nodes agree on running masters for all slots,
// and returns those in the order of their first slots.
func (c *Cluster) Masters() (masters []*Redis, err error) {
	err = await("the cluster to agree", func() error {
		masters, err = c.agreedMasters()
		return err
	})
	return masters, err
}

// Failover has a replica take over from master, and returns that replica.
func (c *Cluster) Failover(master *Redis) (*Redis, error) {
	replicas := c.ReplicasOf(master)
	if len(replicas) == 0 {
		return nil, fmt.Errorf("%s has no running replica", master.Addr())
	}
	heir := replicas[0]
	if err := heir.Do("CLUSTER", "FAILOVER").Err(); err != nil {
		return nil, err
	}
	return heir, await("a failover", func() error {
		masters, err := c.agreedMasters()
		if err == nil && !slices.Contains(masters, heir) {
			err = errors.New("the master is unchanged")
		}
		return err
	})
}

// ReplicasOf returns the running nodes that follow master.
func (c *Cluster) ReplicasOf(master *Redis) []*Redis {
	return slices.DeleteFunc(running(c.Nodes), func(node *Redis) bool {
		info, err := node.Info("replication")
		return err != nil || info["master_port"] != fmt.Sprint(master.port.Number)
	})
}

// AwaitHealthy waits until the running nodes agree on the masters, and each of
// the others acknowledges one master's writes.
func (c *Cluster) AwaitHealthy() error {
	return await("the cluster to settle", func() error {
		masters, err := c.agreedMasters()
		if err != nil {
			return err
		}
		idle := len(running(c.Nodes))
		for _, master := range masters {
			replicas := len(c.ReplicasOf(master))
			if err := master.acknowledgedBy(replicas); err != nil {
				return err
			}
			idle -= 1 + replicas
		}
		if idle > 0 {
			return fmt.Errorf("%d nodes follow no master", idle)
		}
		return c.replicasAreKnown(masters)
	})
}

func (c *Cluster) addNode() error {
	node, err := c.startDataServer(
		"cluster-enabled yes",
		fmt.Sprint("cluster-node-timeout ", c.failureTimeout.Milliseconds()),
		"cluster-replica-validity-factor 0", // with so short a time-out, a replica would soon count as stale
		"cluster-migration-barrier 99",      // replicas stay with their masters
	)
	if err != nil {
		return err
	}
	i, peers := len(c.Nodes), c.Nodes
	c.Nodes = append(c.Nodes, node)
	return node.with(func(ctx context.Context, client *redis.Client) error {
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
			if i < clusterMasters {
				pipe.ClusterAddSlotsRange(ctx, i*clusterSlots/clusterMasters, (i+1)*clusterSlots/clusterMasters-1)
			}
			for _, peer := range peers {
				pipe.ClusterMeet(ctx, "127.0.0.1", fmt.Sprint(peer.port.Number))
			}
			return nil
		})
		return err
	})
}

func (c *Cluster) agreedMasters() ([]*Redis, error) {
	var agreed []*Redis
	for _, node := range running(c.Nodes) {
		masters, err := c.mastersSeenBy(node)
		if err != nil {
			return nil, err
		}
		if agreed != nil && !slices.Equal(masters, agreed) {
			return nil, errors.New("the nodes name different masters")
		}
		agreed = masters
	}
	if agreed == nil || len(running(agreed)) < len(agreed) {
		return nil, errors.New("a master is down")
	}
	return agreed, nil
}

func (c *Cluster) mastersSeenBy(node *Redis) (masters []*Redis, err error) {
	err = node.with(func(ctx context.Context, client *redis.Client) error {
		info, err := client.ClusterInfo(ctx).Result()
		if state := fields(info, ":")["cluster_state"]; err != nil || state != "ok" {
			return errors.Join(err, fmt.Errorf("%s has cluster_state %q", node.Addr(), state))
		}
		slots, err := client.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6 lacks its successor.
		slices.SortFunc(slots, func(a, b redis.ClusterSlot) int { return a.Start - b.Start })
		for _, slot := range slots {
			if i := slices.Index(addrs(c.Nodes), slot.Nodes[0].Addr); i >= 0 && !slices.Contains(masters, c.Nodes[i]) {
				masters = append(masters, c.Nodes[i])
			}
		}
		return err
	})
	return masters, err
}

// replicasAreKnown checks that gossip has told each master of every running
// replica, since a master votes only for a node that it knows as one.
func (c *Cluster) replicasAreKnown(masters []*Redis) error {
	for _, master := range masters {
		id, err := master.Do("CLUSTER", "MYID").Text()
		if err != nil {
			return err
		}
		want := len(c.ReplicasOf(master))
		for _, voter := range masters {
			known, err := voter.Do("CLUSTER", "REPLICAS", id).Slice()
			if err != nil || len(known) < want {
				return errors.Join(err, fmt.Errorf("%s knows %d of %d replicas of %s", voter.Addr(), len(known), want, master.Addr()))
			}
		}
	}
	return nil
}
