package testserver

import "time"

// Option changes how a topology starts. One that does not concern the topology
// is ignored.
type Option func(*settings)

type settings struct {
	config         []string
	password       string
	user           *aclUser
	tls            bool
	unixSocket     bool
	proxiedQuorum  bool
	production     bool
	failureTimeout time.Duration
}

type aclUser struct{ name, password, rules string }

// Config adds lines to each data server's configuration file, where they
// override the defaults: "maxmemory 2mb" for Redis, "syncLimit=50" for ZooKeeper,
// "max_connections=20" for PostgreSQL or MariaDB.
func Config(lines ...string) Option {
	return func(s *settings) { s.config = append(s.config, lines...) }
}

// Password protects Redis's default user, or PostgreSQL's superuser. The URL carries it.
func Password(password string) Option {
	return func(s *settings) { s.password = password }
}

// User adds a Redis ACL user with the given rules, such as "~* &* +@all -wait",
// and makes the URL log in as that user. The default user gets a password.
func User(name, password, rules string) Option {
	return func(s *settings) { s.user = &aclUser{name, password, rules} }
}

// TLS makes servers demand TLS and a client certificate. The URL names the
// files that a client needs.
func TLS() Option { return func(s *settings) { s.tls = true } }

// UnixSocket makes a Redis server listen on a socket too. Its URL uses that.
func UnixSocket() Option { return func(s *settings) { s.unixSocket = true } }

// FailureTimeout is how long Sentinel or Cluster lets a master be silent before
// replacing it. The default is 2 s.
func FailureTimeout(d time.Duration) Option {
	return func(s *settings) { s.failureTimeout = d }
}

// ProxiedQuorum routes the links within an Ensemble through proxies. See
// Ensemble.Link.
func ProxiedQuorum() Option { return func(s *settings) { s.proxiedQuorum = true } }

// Production runs ZooKeeper or PostgreSQL as it is deployed, for benchmarks:
// syncing its log to disk, and with the JVM's own compiler and heap settings.
// By default they are tuned to start quickly instead.
func Production() Option { return func(s *settings) { s.production = true } }
