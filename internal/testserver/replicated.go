package testserver

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Replicated is a Redis master with replicas, and nothing that promotes one.
type Replicated struct {
	*site
	Master   *Redis
	Replicas []*Redis
}

// StartReplicated starts a master and its replicas, and waits until they all
// acknowledge its writes.
func StartReplicated(replicas int, opts ...Option) (*Replicated, error) {
	return build(opts, func(s *site) (*Replicated, error) { return s.startReplicated(replicas) })
}

// URL returns the master's URL.
func (r *Replicated) URL() string { return r.Master.URL() }

// Nodes returns the master and then the replicas.
func (r *Replicated) Nodes() []*Redis { return slices.Concat([]*Redis{r.Master}, r.Replicas) }

// AwaitReplicas waits until n replicas acknowledge what this master sends them.
func (r *Redis) AwaitReplicas(n int) error {
	return await("replicas of "+r.Addr(), func() error { return r.acknowledgedBy(n) })
}

// acknowledgedBy tries a write, since a replica is listed as online up to a
// second before it receives any.
func (r *Redis) acknowledgedBy(n int) error {
	return r.with(func(ctx context.Context, c *redis.Client) (err error) {
		// A Cluster master refuses most keys, so look for one that it serves.
		for i := range 100 {
			key := fmt.Sprint("testserver-probe-", i)
			err = c.Eval(ctx, `redis.call("SET", KEYS[1], 1) return redis.call("DEL", KEYS[1])`, []string{key}).Err()
			if !redis.HasErrorPrefix(err, "MOVED") {
				break
			}
		}
		if err != nil {
			return err
		}
		acks, err := c.Do(ctx, "WAIT", n, 200).Int()
		if err == nil && acks < n {
			err = fmt.Errorf("%d of %d replicas acknowledge", acks, n)
		}
		return err
	})
}

func (s *site) startReplicated(replicas int) (*Replicated, error) {
	master, err := s.startDataServer()
	if err != nil {
		return nil, err
	}
	r := &Replicated{site: s, Master: master}
	for range replicas {
		replica, err := s.startDataServer(fmt.Sprint("replicaof 127.0.0.1 ", master.port.Number))
		if err != nil {
			return nil, err
		}
		r.Replicas = append(r.Replicas, replica)
	}
	return r, master.AwaitReplicas(replicas)
}
