package etcdlock

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/hangup"
	"github.com/distlock/distlock/internal/storeurl"
)

const (
	defaultTTL     = 10 * time.Second
	minTTL, maxTTL = 3 * time.Second, time.Hour
	maxPrefix      = 256
	// expiryCheck is how often etcd looks for leases that have ended.
	expiryCheck = 500 * time.Millisecond
)

type config struct {
	layout
	ttl         time.Duration
	settling    time.Duration // see member.readWitness
	logger      *slog.Logger
	inspectOnly bool
	process     driver.Process
}

// Option configures a Backend. What a URL says comes before it.
type Option func(*config)

// Prefix sets the path under which keys are stored. The default is "/distlock".
func Prefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// TTL sets for how long a dead process keeps its locks: from 3 s to an hour, and 10 s by default.
func TTL(ttl time.Duration) Option { return func(c *config) { c.ttl = ttl } }

// Logger sets where warnings about the server go. The default is slog.Default().
func Logger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

// InspectOnly makes a Backend for Status, List and Break. It takes no locks, so
// opening it stores nothing and waits for nothing.
func InspectOnly() Option { return func(c *config) { c.inspectOnly = true } }

func newConfig(opts []Option) (config, error) {
	c := config{ttl: defaultTTL, settling: 2 * time.Second, process: driver.ThisProcess()}
	for _, opt := range opts {
		opt(&c)
	}
	c.logger = cmp.Or(c.logger, slog.Default())
	if c.prefix = path.Clean("/" + c.prefix); c.prefix == "/" {
		c.prefix = "/distlock"
	}
	switch {
	case c.ttl < minTTL || c.ttl > maxTTL:
		return c, fmt.Errorf("the ttl must be from %v to %v", minTTL, maxTTL)
	case len(c.prefix) > maxPrefix:
		return c, fmt.Errorf("the prefix is over %d bytes", maxPrefix)
	}
	return c, nil
}

// The ttl is spent on etcd's lease, which counts whole seconds, then on the time
// that etcd takes to notice its end, and then on the grace.
func (c *config) etcdLease() time.Duration {
	return (c.ttl - min(max(c.ttl/5, time.Second), 2*time.Second)).Truncate(time.Second)
}
func (c *config) lease() time.Duration   { return c.ttl - expiryCheck }
func (c *config) grace() time.Duration   { return c.lease() - c.etcdLease() }
func (c *config) timeout() time.Duration { return max(c.ttl/4, 2*time.Second) }

func parseURL(url string, opts []Option) (clientv3.Config, config, error) {
	u, err := storeurl.Parse(url)
	switch {
	case err != nil:
	case u.Scheme != "etcd" && u.Scheme != "etcds":
		err = fmt.Errorf("the scheme is %s://, and etcd's are etcd:// and etcds://", u.Scheme)
	case len(u.Hosts("")) == 0:
		err = errors.New("the URL names no host, as in etcd://localhost:2379")
	case strings.Contains(u.Path, ","): // hosts in another order would be another prefix, with locks of its own
		err = errors.New("the prefix has a comma: write it once, after all the hosts, as in etcd://host1,host2/prefix")
	case (u.User == "") != (u.Password == ""):
		err = errors.New("etcd needs both a user name and a password, as in etcd://user:password@host")
	}
	if err != nil {
		return clientv3.Config{}, config{}, err
	}
	c, err := newConfig(append(slices.Clip(opts), func(c *config) {
		c.ttl = u.TakeDuration("ttl", c.ttl)
		if len(u.Path) > len("/") {
			c.prefix = u.Path
		}
	}))
	client := clientv3.Config{
		Endpoints: u.Hosts("2379"), Username: u.User, Password: u.Password, Logger: zap.NewNop(),
		MaxUnaryRetries: 5, DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			// To size these windows by itself, gRPC would follow every reply with a ping.
			grpc.WithStaticStreamWindowSize(4 << 20), grpc.WithStaticConnWindowSize(16 << 20),
		},
	}
	if files := u.TakeTLSFiles(u.Scheme == "etcds"); files != nil {
		// The client's own TLS would read the files only once.
		client.DialOptions = append(client.DialOptions, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			dialer := tls.Dialer{Config: files.Config()}
			dialer.Config.NextProtos = []string{"h2"}
			conn, err := dialer.DialContext(ctx, "tcp", addr)
			return hangup.Conn{Conn: conn}, err
		}))
	}
	return client, c, cmp.Or(u.Finish(), err)
}

// failFast has a call say why there is no connection. The client would wait for one,
// and then report only that time ran out.
func failFast(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoke(ctx, method, req, reply, conn, append(opts, grpc.WaitForReady(false))...)
}
