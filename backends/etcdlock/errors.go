package etcdlock

import (
	"errors"
	"fmt"
	"strings"

	"github.com/distlock/distlock/backends/driver"
)

var (
	errNoEndpoints = fmt.Errorf("%w: the client has no endpoints to dial", driver.ErrRefused)
	errProxy       = fmt.Errorf("%w: this is etcd's grpc-proxy, or an etcd before 3.4: connect to the members themselves, at 3.4 or later", driver.ErrRefused)
	errLentLogin   = fmt.Errorf("%w: on etcd 3.4 with simple tokens, a lent client would not hear of a restore: use a URL, JWT tokens or a later etcd", driver.ErrRefused)
	errSilent      = errors.New("etcd did not answer in time")
	errSessionOver = errors.New("etcd no longer has this Backend's session")
)

// Explain implements engine.Store. It goes by the text, since gRPC keeps no more of a
// connection's error.
func (*store) Explain(err error) error {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	refused := func(cure string) error { return fmt.Errorf("%w: %s: %w", driver.ErrRefused, cure, err) }
	switch {
	case says("authentication failed"):
		return refused("the user name or password is wrong")
	case says("user name is empty"):
		return refused("etcd wants a user name and a password")
	case says("permission denied"):
		return refused("the user's role needs the readwrite permission on the whole prefix")
	case says("x509: "):
		return refused("the server's certificate is not trusted: check the host's name and tls_ca=")
	case says("remote error: tls: "):
		return refused("the server wants a client certificate that it trusts: check tls_cert= and tls_key=")
	case says("too many operations") || says("request is too large"):
		return refused("etcd's --max-txn-ops and --max-request-bytes must be at least their defaults")
	case says("database space exceeded"):
		return fmt.Errorf("etcd's quota is full: compact and defragment it, and then disarm the alarm: %w", err)
	case says("server preface") || says("handshake") || says("broken pipe") || says("connection reset") || says("EOF"):
		return fmt.Errorf("%w (is this etcd's client port? With TLS it needs etcds://, and perhaps a client certificate; without, etcd://)", err)
	}
	return err
}
