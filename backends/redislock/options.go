package redislock

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"
)

// Option configures a Backend made by New. Each has a URL parameter too.
type Option func(*config)

// Grace says when a server that has just started may grant locks.
type Grace string

const (
	// GraceAuto waits one lease after a restart that this Backend saw.
	GraceAuto Grace = "auto"
	// GraceAlways also waits on a server that was already young when the Backend
	// first reached it, which covers processes started after the restart.
	GraceAlways Grace = "always"
	// GraceOff never waits. It is safe only with appendfsync always.
	GraceOff Grace = "off"
)

type config struct {
	namespace     string
	ttl           time.Duration
	replicas      int
	fixedReplicas bool
	grace         Grace
	redisson      bool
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
// number recently seen online. With 0, a failover can admit a second holder.
func Replicas(n int) Option { return func(c *config) { c.replicas, c.fixedReplicas = n, true } }

// RestartGrace sets the wait after a restart, by default GraceAuto.
func RestartGrace(g Grace) Option { return func(c *config) { c.grace = g } }

// RedissonCompat stores locks as Redisson's RLock does, so that the key
// distlock.Name("x") and getLock("x") exclude each other. That layout has only
// exclusive locks, with no arrival order and no fencing tokens.
func RedissonCompat() Option { return func(c *config) { c.redisson = true } }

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

// requestTimeout bounds one request, so that a lease has room for several.
func (c *config) requestTimeout() time.Duration {
	return min(max(c.ttl/4, 600*time.Millisecond), 2*time.Second)
}
