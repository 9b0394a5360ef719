package redislock

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Option configures a Backend. Most have a URL parameter too.
type Option func(*config)

// Grace says when a server that may have forgotten locks grants again.
type Grace string

const (
	// GraceAuto waits one lease after any Backend has seen the server forget, and up
	// to 3 s on a server that has only just started.
	GraceAuto Grace = "auto"
	// GraceAlways waits a whole lease on a server that has only just started, which
	// also covers holders that are cut off from it at the time.
	GraceAlways Grace = "always"
	// GraceOff never waits. A flush, an eviction or a moved address can then admit a
	// second holder, and so can a restart without appendfsync always.
	GraceOff Grace = "off"
)

type config struct {
	namespace     string
	ttl           time.Duration
	replicas      int
	fixedReplicas bool
	grace         Grace
	redisson      bool
	infoOptional  bool
	inspectOnly   bool
	sentinels     *sentinels // nil unless the Backend can ask them
	logger        *slog.Logger
}

const (
	defaultNamespace = "distlock"
	defaultTTL       = 30 * time.Second
	minTTL           = 100 * time.Millisecond
	maxTTL           = 24 * time.Hour
)

// Namespace sets the prefix of every key and channel, by default "distlock".
// Only Backends with the same namespace exclude each other.
func Namespace(name string) Option { return func(c *config) { c.namespace = name } }

// TTL sets the lease that is renewed while a lock is held, by default 30 s. It is
// the longest that a killed holder blocks others.
func TTL(d time.Duration) Option { return func(c *config) { c.ttl = d } }

// Replicas fixes how many replicas must acknowledge a grant. By default it is the
// number that recently kept up. With 0, a failover can admit a second holder.
func Replicas(n int) Option { return func(c *config) { c.replicas, c.fixedReplicas = n, true } }

// RestartGrace sets the wait after the server may have forgotten locks, by default GraceAuto.
func RestartGrace(g Grace) Option { return func(c *config) { c.grace = g } }

// RedissonCompat stores locks as Redisson's RLock does, so that the key
// distlock.Name("x") and getLock("x") exclude each other. That layout has only
// exclusive locks, with no arrival order and no fencing tokens.
func RedissonCompat() Option { return func(c *config) { c.redisson = true } }

// InfoOptional accepts a server that denies INFO or leaves fields out of it. A flush
// and an empty restart are still caught. A restart from a snapshot, an allkeys
// eviction and, unless Replicas is set, a failover can admit a second holder.
func InfoOptional() Option { return func(c *config) { c.infoOptional = true } }

// Sentinels gives the options from which a lent failover client was made, so that the
// Backend can ask the sentinels whether a master that has lost a replica is still the
// master. Without it, nothing is granted while a replica's host is out of reach.
func Sentinels(options *redis.FailoverOptions) Option {
	return func(c *config) { c.sentinels = &sentinels{options} }
}

// InspectOnly makes a Backend for Status, List and Break. It takes no locks, writes
// nothing of its own accord, and so has nothing to check or wait for when it opens.
func InspectOnly() Option { return func(c *config) { c.inspectOnly = true } }

// Logger sets where warnings about the server go. The default is slog.Default().
func Logger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

func configure(opts []Option) (config, error) {
	c := config{namespace: defaultNamespace, ttl: defaultTTL, grace: GraceAuto}
	for _, opt := range opts {
		opt(&c)
	}
	c.logger = cmp.Or(c.logger, slog.Default())
	switch {
	case !regexp.MustCompile(`^[A-Za-z0-9._:-]{1,64}$`).MatchString(c.namespace):
		// Braces would move every lock to one Cluster slot.
		return c, fmt.Errorf("the namespace %.80q must be 1 to 64 of A-Z a-z 0-9 . _ : -", c.namespace)
	case c.redisson && c.namespace != defaultNamespace:
		return c, errors.New("a namespace cannot go with Redisson's layout, which stores each lock at its bare name")
	case c.ttl < minTTL || c.ttl > maxTTL:
		return c, fmt.Errorf("the ttl %v must be from %v to %v", c.ttl, minTTL, maxTTL)
	case c.replicas < 0:
		return c, fmt.Errorf("the number of replicas, %d, is negative", c.replicas)
	case c.grace != GraceAuto && c.grace != GraceAlways && c.grace != GraceOff:
		return c, fmt.Errorf("the restart grace %q must be auto, always or off", c.grace)
	}
	return c, nil
}

// witnessName starts the names of the keys and the channel that watch over a master.
func (c *config) witnessName() string {
	if c.redisson {
		return c.namespace + ":witness-redisson"
	}
	return c.namespace + ":witness"
}

// witnessKey returns the nth name that a master's witness may have. Each is in another
// slot, and a Cluster's master uses the first that it serves.
func (c *config) witnessKey(n int) string { return c.witnessName() + "{" + strconv.Itoa(n) + "}" }

// scratchKey is in a witness's slot, and exists only while a script runs.
func scratchKey(witnessKey string) string { return witnessKey + ":scratch" }

// requestTimeout bounds one request, so that a lease has room for several.
func (c *config) requestTimeout() time.Duration {
	return min(max(c.ttl/4, 600*time.Millisecond), 2*time.Second)
}
