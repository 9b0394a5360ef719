package redislock

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/backends/driver"
)

// info is the fields of an INFO reply, whatever their section.
type info map[string]string

// infoOf returns no fields if the server does not allow INFO.
func infoOf(cmd *redis.InfoCmd) (info, error) {
	if err := cmd.Err(); err != nil && !isDenied(err) {
		return nil, err
	}
	fields := info{}
	for _, section := range cmd.Val() {
		maps.Copy(fields, section)
	}
	return fields, nil
}

func (i info) number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64) // check has refused a server that lacks one
	return n
}

// eviction is what a server may drop when it is full.
type eviction uint8

const (
	evictsNothing eviction = iota
	evictsVolatile
	evictsAnything
)

// eviction goes by the policy even while maxmemory is 0, since setting that evicts
// at once. A server that does not say is taken to have the hosted default.
func (i info) eviction() eviction {
	switch policy := i["maxmemory_policy"]; {
	case policy == "noeviction":
		return evictsNothing
	case policy == "", strings.HasPrefix(policy, "volatile-"):
		return evictsVolatile
	}
	return evictsAnything
}

// checkRole refuses a server that is not a master of the expected kind.
func (i info) checkRole(inCluster bool) error {
	switch mode := cmp.Or(i["redis_mode"], i["server_mode"]); {
	case mode == "cluster" && !inCluster:
		return fmt.Errorf("%w: the server is part of a Cluster, so use redis+cluster:// or a ClusterClient", driver.ErrRefused)
	case mode == "sentinel":
		return fmt.Errorf("%w: the server is a sentinel, so use redis+sentinel:// or a failover client", driver.ErrRefused)
	case i["role"] == "slave":
		return errors.New("the server is a replica, and locks need the master")
	}
	return nil
}

// check refuses a server whose INFO could hide a restart, a failover or an eviction.
func (i info) check() error {
	needed := []string{"run_id", "uptime_in_seconds", "connected_slaves", "maxmemory_policy", "evicted_keys"}
	missing := slices.DeleteFunc(needed, func(field string) bool { return i[field] != "" })
	if len(missing) == 0 {
		return nil
	}
	cause := "the server's INFO has no " + strings.Join(missing, ", ")
	if len(i) == 0 {
		cause = "the server does not allow INFO (+info in an ACL)"
	}
	return fmt.Errorf("%w: %s, so a restart, a failover or an eviction could go unseen; info=optional accepts that risk", driver.ErrRefused, cause)
}

// serverTime is a time by a server's clock, in microseconds since 1970.
type serverTime int64

func (t serverTime) add(d time.Duration) serverTime { return t + serverTime(d.Microseconds()) }
func (t serverTime) sub(u serverTime) time.Duration { return time.Duration(t-u) * time.Microsecond }

// sample is what a master says of itself at one moment.
type sample struct {
	time      serverTime
	runID     string
	startedBy serverTime // the latest that it can have started
	eviction  eviction
	evicted   int64
	// countsEvictions is false only where info=optional lets INFO lack the count.
	countsEvictions bool

	replID   string
	offset   int64 // how much it has sent to replicas
	replicas []replica
	// A promoted replica names its former master's history, and how much of it it has.
	formerReplID string
	formerOffset int64
}

func newSample(i info, now time.Time) sample {
	// Uptime is a difference of whole seconds.
	uptime := time.Duration(i.number("uptime_in_seconds")) * time.Second
	startedBy := now.Truncate(time.Second).Add(time.Second - uptime)
	s := sample{
		time: serverTime(now.UnixMicro()), runID: i["run_id"], eviction: i.eviction(), evicted: i.number("evicted_keys"),
		replID: i["master_replid"], offset: i.number("master_repl_offset"),
	}
	s.countsEvictions = i["evicted_keys"] != ""
	s.startedBy = min(serverTime(startedBy.UnixMicro()), s.time)
	// Since Redis 7 a master that restarts from a snapshot names a former history
	// too, and has this field to show that it was never a replica.
	if i["total_net_repl_input_bytes"] != "0" {
		s.formerReplID, s.formerOffset = i["master_replid2"], i.number("second_repl_offset")-1
	}
	for n := range i.number("connected_slaves") {
		s.replicas = append(s.replicas, parseReplica(i["slave"+strconv.FormatInt(n, 10)]))
	}
	return s
}

// replica is one that is connected to its master.
type replica struct {
	addr    string
	offset  int64 // how much it has acknowledged
	syncing bool  // it has acknowledged nothing since it asked for the whole data set
}

// parseReplica reads "ip=10.0.0.2,port=6379,state=online,offset=42,lag=0".
func parseReplica(line string) replica {
	fields := info{}
	for field := range strings.SplitSeq(line, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	offset := fields.number("offset")
	return replica{addr: net.JoinHostPort(fields["ip"], fields["port"]), offset: offset, syncing: fields["state"] != "online" || offset == 0}
}
