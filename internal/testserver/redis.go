package testserver

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/testserver/port"
)

// Redis is one redis-server. It saves nothing, so a restart empties it. Close
// on a member of a larger topology closes all of that.
type Redis struct {
	*Process
	*site
	port          *port.Port
	adminPassword string
}

// StartRedis starts a server that stands alone.
func StartRedis(opts ...Option) (*Redis, error) {
	return build(opts, func(s *site) (*Redis, error) { return s.startDataServer() })
}

// Addr returns the server's host:port.
func (r *Redis) Addr() string { return r.port.Addr() }

// URL returns a redis://, rediss:// or unix:// URL for this server alone.
func (r *Redis) URL() string {
	u := r.redisURL("", []*Redis{r}, url.Values{})
	if r.unixSocket {
		u = &url.URL{Scheme: "unix", User: u.User, Path: filepath.Join(r.Process.dir, "redis.sock")}
	}
	return u.String()
}

// Options returns the go-redis options of an administrator of this server.
func (r *Redis) Options() *redis.Options {
	return &redis.Options{Addr: r.Addr(), Password: r.adminPassword, TLSConfig: r.certs.ClientConfig()}
}

// Do runs one command as an administrator, on a connection of its own.
func (r *Redis) Do(args ...any) *redis.Cmd {
	cmd := redis.NewCmd(context.Background(), args...)
	if err := r.with(func(ctx context.Context, c *redis.Client) error { return c.Process(ctx, cmd) }); err != nil {
		cmd.SetErr(err)
	}
	return cmd
}

// Info returns the fields of one section of INFO.
func (r *Redis) Info(section string) (map[string]string, error) {
	text, err := r.Do("INFO", section).Text()
	return fields(text, ":"), err
}

// with lends use a client that has one connection and never retries.
func (r *Redis) with(use func(context.Context, *redis.Client) error) error {
	// go-redis logs each failed dial, and we poll servers that are down.
	probe, err := net.DialTimeout("tcp", r.Addr(), time.Second)
	if err != nil {
		return err
	}
	_ = probe.Close()

	options := r.Options()
	options.Protocol, options.PoolSize, options.MaxRetries, options.DisableIdentity = 2, 1, -1, true
	client := redis.NewClient(options)
	defer client.Close()
	return use(context.Background(), client)
}

func (s *site) redisURL(variant string, servers []*Redis, query url.Values) *url.URL {
	u := s.url("redis", variant, addrs(servers), query)
	switch {
	case s.user != nil:
		u.User = url.UserPassword(s.user.name, s.user.password)
	case s.password != "":
		u.User = url.UserPassword("", s.password)
	}
	return u
}

func (s *site) startDataServer(role ...string) (*Redis, error) {
	config := []string{
		`save ""`,
		"rdb-del-sync-files yes", // or a restarted replica would load its last full sync
		"repl-diskless-sync yes",
		"repl-diskless-sync-delay 0",
	}
	if s.password != "" {
		config = append(config, fmt.Sprintf("requirepass %q", s.password), fmt.Sprintf("masterauth %q", s.password))
	}
	if u := s.user; u != nil {
		config = append(config, fmt.Sprintf("user %s on %q %s", u.name, ">"+u.password, u.rules))
	}
	if s.unixSocket {
		config = append(config, "unixsocket redis.sock")
	}
	ports, err := s.reserve(1)
	if err != nil {
		return nil, err
	}
	return s.startRedis(ports[0], s.password, slices.Concat(config, role, s.config))
}

func (s *site) startRedis(p *port.Port, adminPassword string, config []string, flags ...string) (*Redis, error) {
	name := cmp.Or(os.Getenv("DISTLOCK_REDIS_SERVER"), "redis-server")
	program, err := exec.LookPath(name)
	if err != nil {
		return nil, fmt.Errorf("%s is %w", name, ErrNotInstalled)
	}
	listen := []string{"bind 127.0.0.1", fmt.Sprint("port ", p.Number)}
	if s.tls {
		listen = []string{
			"bind 127.0.0.1", "port 0", fmt.Sprint("tls-port ", p.Number),
			"tls-replication yes", "tls-cluster yes",
			fmt.Sprintf("tls-ca-cert-file %q", s.certs.CAFile),
			fmt.Sprintf("tls-cert-file %q", s.certs.CertFile),
			fmt.Sprintf("tls-key-file %q", s.certs.KeyFile),
		}
	}
	r := &Redis{site: s, port: p, adminPassword: adminPassword}
	command := append([]string{program, "redis.conf"}, flags...)
	r.Process, err = s.newProcess("redis.conf", append(listen, config...), command, func() error { return r.Do("PING").Err() })
	if err != nil {
		return nil, err
	}
	return r, r.Restart()
}
