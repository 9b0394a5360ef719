package testserver

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/distlock/distlock/internal/testserver/port"
)

// MasterName is the name by which sentinels know the master.
const MasterName = "main"

const sentinels, quorum = 3, 2

// Sentinel is a Redis master and replicas, watched by three sentinels. The
// sentinels ask for no password.
type Sentinel struct {
	*site
	Nodes     []*Redis // the data servers; the first starts as master
	Sentinels []*Redis
}

// StartSentinel starts the servers and waits until they could fail over.
func StartSentinel(replicas int, opts ...Option) (*Sentinel, error) {
	return build(opts, func(site *site) (*Sentinel, error) {
		data, err := site.startReplicated(replicas)
		if err != nil {
			return nil, err
		}
		ports, err := site.reserve(sentinels)
		if err != nil {
			return nil, err
		}
		s := &Sentinel{site: site, Nodes: data.Nodes()}
		for _, p := range ports {
			sentinel, err := site.startRedis(p, "", s.sentinelConfig(p, ports), "--sentinel")
			if err != nil {
				return nil, err
			}
			s.Sentinels = append(s.Sentinels, sentinel)
		}
		return s, s.AwaitHealthy()
	})
}

// URL returns a redis+sentinel:// URL.
func (s *Sentinel) URL() string {
	u := s.redisURL("+sentinel", s.Sentinels, url.Values{"master_name": {MasterName}})
	u.Path = "/0"
	return u.String()
}

// Master waits until the running sentinels agree on a running master.
func (s *Sentinel) Master() (master *Redis, err error) {
	err = await("sentinels to agree", func() error {
		master, err = s.agreedMaster()
		return err
	})
	return master, err
}

// Failover has a sentinel promote a replica, and returns the new master once
// the sentinels agree on it. The old one takes writes for some seconds more.
func (s *Sentinel) Failover() (master *Redis, err error) {
	old, err := s.Master()
	if err != nil {
		return nil, err
	}
	leader := running(s.Sentinels)[0]
	err = await("a failover", func() error {
		if named, err := s.namedBy(leader); err == nil && named == old {
			// A refusal means that one is under way, or that no replica is fit yet.
			return errors.Join(errors.New("the master is unchanged"), leader.Do("SENTINEL", "FAILOVER", MasterName).Err())
		}
		master, err = s.agreedMaster()
		return err
	})
	return master, err
}

// AwaitHealthy waits until every running data server follows the agreed master,
// and every running sentinel knows that.
func (s *Sentinel) AwaitHealthy() error {
	return await("Sentinel to settle", func() error {
		master, err := s.agreedMaster()
		if err != nil {
			return err
		}
		replicas := len(running(s.Nodes)) - 1
		for _, sentinel := range running(s.Sentinels) {
			if err := knowsReplicas(sentinel, replicas); err != nil {
				return err
			}
		}
		return master.acknowledgedBy(replicas)
	})
}

func (s *Sentinel) agreedMaster() (*Redis, error) {
	var master *Redis
	for _, sentinel := range running(s.Sentinels) {
		named, err := s.namedBy(sentinel)
		if err != nil {
			return nil, err
		}
		if master != nil && named != master {
			return nil, errors.New("the sentinels name different masters")
		}
		master = named
	}
	if master == nil || !master.isMaster() {
		return nil, errors.New("the sentinels name no running master")
	}
	return master, nil
}

func (s *Sentinel) namedBy(sentinel *Redis) (*Redis, error) {
	reply, err := sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
	if err != nil {
		return nil, err
	}
	i := slices.Index(addrs(s.Nodes), net.JoinHostPort(reply[0], reply[1]))
	if i < 0 {
		return nil, fmt.Errorf("a sentinel names the unknown master %v", reply)
	}
	return s.Nodes[i], nil
}

// sentinelConfig introduces everyone, which spares seconds of discovery.
func (s *Sentinel) sentinelConfig(self *port.Port, all []*port.Port) []string {
	directive := func(name, format string, args ...any) string {
		return fmt.Sprintf("sentinel %s %s %s", name, MasterName, fmt.Sprintf(format, args...))
	}
	config := []string{
		fmt.Sprintf("sentinel myid %040d", self.Number),
		directive("monitor", "127.0.0.1 %d %d", s.Nodes[0].port.Number, quorum),
		directive("down-after-milliseconds", "%d", s.failureTimeout.Milliseconds()),
		directive("failover-timeout", "%d", 2*s.failureTimeout.Milliseconds()),
	}
	if s.password != "" {
		config = append(config, directive("auth-pass", "%q", s.password))
	}
	for _, replica := range s.Nodes[1:] {
		config = append(config, directive("known-replica", "127.0.0.1 %d", replica.port.Number))
	}
	for _, peer := range all {
		if peer != self {
			config = append(config, directive("known-sentinel", "127.0.0.1 %d %040[1]d", peer.Number))
		}
	}
	return config
}

func knowsReplicas(sentinel *Redis, want int) error {
	replicas, err := sentinel.Do("SENTINEL", "REPLICAS", MasterName).Slice()
	if err != nil {
		return err
	}
	fit := 0
	for _, replica := range replicas {
		pairs, _ := replica.([]any)
		value := func(name string) any { return pairs[slices.Index(pairs, any(name))+1] }
		if value("flags") == "slave" && value("master-link-status") == "ok" {
			fit++
		}
	}
	if fit < want {
		return fmt.Errorf("a sentinel knows %d fit replicas of %d", fit, want)
	}
	return nil
}

func (r *Redis) isMaster() bool {
	if !r.Running() {
		return false
	}
	info, err := r.Info("replication")
	return err == nil && info["role"] == "master"
}

func running[S interface{ Running() bool }](servers []S) []S {
	return slices.DeleteFunc(slices.Clone(servers), func(s S) bool { return !s.Running() })
}
