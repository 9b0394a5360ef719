package redislock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// sample is what a master says of itself. Without INFO, only the times are set.
type sample struct {
	at           time.Time
	serverTime   int64
	runID        string
	uptime       time.Duration
	replID       string
	formerReplID string // that of the master that it was a replica of
	wasReplica   bool   // in this run; Redis says so since version 7
	replicas     int    // online and current
}

// Replicas report every second, so a lag of 1 is current.
var currentReplica = regexp.MustCompile(`(^|,)state=online,.*\blag=[01](,|$)`)

func takeSample(ctx context.Context, c *conn) (sample, error) {
	b := c.master.backend
	clock := redis.NewTimeCmd(ctx, "time")
	cmds := []redis.Cmder{clock}
	sections := []string{"replication"}
	if c.server == nil { // the rest is needed once for each connection
		sections = append(sections, "server", "memory", "stats")
	}
	infos := make([]*redis.InfoCmd, len(sections))
	for i, section := range sections {
		infos[i] = redis.NewInfoCmd(ctx, "info", section)
		cmds = append(cmds, infos[i])
	}
	if err := c.send(ctx, cmds); err != nil {
		return sample{}, err
	}
	info := map[string]map[string]string{}
	for _, cmd := range infos {
		switch err := cmd.Err(); {
		case isDenied(err):
			b.warnOnce("Redis does not allow INFO, so a restart or a failover can admit a second holder", "cause", err)
		case err != nil:
			return sample{}, err
		}
		maps.Copy(info, cmd.Val())
	}
	if err := cmp.Or(checkRole(info, c.master.cluster != nil), clock.Err()); err != nil {
		return sample{}, err
	}
	if policy := info["Memory"]["maxmemory_policy"]; policy != "" && policy != "noeviction" && info["Memory"]["maxmemory"] != "0" {
		b.warnOnce("Redis may evict locks when it is full, which admits a second holder: set maxmemory-policy to noeviction", "policy", policy)
	}
	server, replication := info["Server"], info["Replication"]
	uptime, _ := strconv.Atoi(server["uptime_in_seconds"])
	replicated, _ := strconv.Atoi(info["Stats"]["total_net_repl_input_bytes"])
	s := sample{
		at: time.Now(), serverTime: clock.Val().UnixMicro(),
		runID: server["run_id"], uptime: time.Duration(uptime) * time.Second,
		replID: replication["master_replid"], formerReplID: replication["master_replid2"], wasReplica: replicated > 0,
	}
	for _, value := range replication {
		if currentReplica.MatchString(value) {
			s.replicas++
		}
	}
	return s, nil
}

func checkRole(info map[string]map[string]string, inCluster bool) error {
	switch mode := cmp.Or(info["Server"]["redis_mode"], info["Server"]["server_mode"]); {
	case mode == "cluster" && !inCluster:
		return fmt.Errorf("%w: the server is part of a Cluster, so use redis+cluster:// or a ClusterClient", driver.ErrRefused)
	case mode == "sentinel":
		return fmt.Errorf("%w: the server is a sentinel, so use redis+sentinel:// or a failover client", driver.ErrRefused)
	case info["Replication"]["role"] == "slave":
		return errors.New("the server is a replica, and locks need the master")
	}
	return nil
}
