// Package etcdlock keeps locks in etcd 3.4 or later. docs/etcd.md describes the
// URL, the stored layout and the limits.
package etcdlock

// A ticket is a key, and a batch of operations is one Txn (request.go). A Backend
// talks to one member at a time (member.go), on behalf of one session (session.go).
//
// No ticket is attached to the session's lease, because etcd can end a lease that is
// being renewed: a leader that was frozen does (etcd-io/etcd#15247), and so can an
// operator. The lease's end only starts a grace, after which another Backend removes
// the tickets (burial.go) unless their owner has spoken up.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/batch"
	"github.com/distlock/distlock/internal/engine"
	"github.com/distlock/distlock/internal/storeurl"
)

// Scheme lets backends.With and fxmodule.With open etcd:// and etcds:// URLs.
var Scheme = driver.Scheme{
	Names: []string{"etcd", "etcds"},
	Open: func(ctx context.Context, url string, s driver.Settings) (driver.Backend, error) {
		return Open(ctx, url, Logger(s.Logger), func(c *config) { c.inspectOnly = s.InspectOnly })
	},
}

// Open connects to the members that url names, as in
// etcd://user:password@host1:2379,host2:2379/prefix?ttl=10s, or etcds:// for TLS, and
// checks that locks can be taken. It waits 2 s if the prefix or etcd's leader is new.
//
// ctx bounds only the opening. The caller closes the Backend. If url itself is
// wrong, the error matches backends.ErrBadURL.
func Open(ctx context.Context, url string, opts ...Option) (driver.Backend, error) {
	clientConfig, c, err := parseURL(url, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	}
	// Each link has a new client. After a restore, etcd 3.4 leaves a login unanswered if
	// it carries the token of an earlier one, and the holders would not be told.
	dial := func(life context.Context, endpoint string) (*clientv3.Client, *grpc.ClientConn, error) {
		forLink := clientConfig
		forLink.Context, forLink.Endpoints = life, []string{endpoint}
		client, err := clientv3.New(forLink)
		if err != nil {
			return nil, nil, err
		}
		return client, client.ActiveConnection(), nil
	}
	return start(ctx, &store{config: c, dial: dial, endpoints: func() []string { return clientConfig.Endpoints }})
}

// New is Open on the application's own client, which it never closes. The Backend
// makes one connection of its own with the client's endpoints and credentials, so
// wrappers around client.KV, such as a namespace, do not apply: use [Prefix].
func New(ctx context.Context, client *clientv3.Client, opts ...Option) (driver.Backend, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, cannotOpen(err)
	}
	s := &store{config: c, endpoints: client.Endpoints}
	s.dial = func(life context.Context, endpoint string) (*clientv3.Client, *grpc.ClientConn, error) {
		// Each new stream logs in over the client's own connection, which may be backing off.
		client.ActiveConnection().ResetConnectBackoff()
		conn, err := client.Dial(endpoint)
		if err == nil && s.own == nil && !c.inspectOnly && loginWouldHangAfterRestore(life, client, conn) {
			return nil, nil, errors.Join(errLentLogin, conn.Close())
		}
		return client, conn, err
	}
	return start(ctx, s)
}

// loginWouldHangAfterRestore reports whether this is etcd 3.4 with simple tokens: see Open.
// A fault shows again in the link's next request, and later versions may deny Status.
func loginWouldHangAfterRestore(ctx context.Context, client *clientv3.Client, conn *grpc.ClientConn) bool {
	if client.Username == "" {
		return false
	}
	login, _ := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: client.Username, Password: client.Password})
	status, _ := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	isSimple := strings.Count(login.GetToken(), ".") == 1 // a JWT has two
	return isSimple && strings.HasPrefix(status.GetVersion(), "3.4.")
}

func cannotOpen(why error) error { return fmt.Errorf("distlock: cannot open etcd: %w", why) }

// store is the engine's Store. It has one member at a time, and that one batch.
type store struct {
	config
	endpoints func() []string
	dial      func(life context.Context, endpoint string) (*clientv3.Client, *grpc.ClientConn, error)
	dials     int           // so far, to choose an endpoint
	own       *session      // nil until one is joined; only Connect replaces it
	swept     chan struct{} // signalled when each orphan that a link found has had an attempt at burial
}

func start(ctx context.Context, s *store) (driver.Backend, error) {
	s.dials, s.swept = rand.IntN(math.MaxInt16), make(chan struct{}, 1)
	e := engine.NewBatched(s, engine.Config{
		Name:           "etcd",
		Traits:         driver.Traits{Sessions: true, Once: true, Callers: true, Lease: s.lease()},
		RequestTimeout: s.timeout(),
		InspectOnly:    s.inspectOnly,
	}, batch.Limits{Size: maxBatch, InFlight: 1, Overlap: maxBatch})
	if err := e.AwaitReady(ctx, len(s.endpoints())+2); err != nil { // one slow answer is not to fail a start
		return nil, cannotOpen(err)
	}
	if !s.inspectOnly {
		select {
		case <-s.swept: // or a first attempt would find a dead process's lock busy
		case <-ctx.Done():
		}
	}
	return e, nil
}
