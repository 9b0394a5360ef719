package zklock

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-zookeeper/zk"
)

var (
	errSilent       = errors.New("the server does not answer")
	errNotZooKeeper = errors.New("the answer is not ZooKeeper's: check the port, and whether it needs zks://")
)

// socket is one connection to one server.
type socket struct {
	net.Conn
	in      *bufio.Reader
	address string
	dialed  time.Time
	ctx     context.Context
	drop    context.CancelCauseFunc // closes the socket, and keeps the first cause

	greeting *time.Timer   // drops a socket that the server never greets
	timeout  time.Duration // of the session, as the greeting gave it
}

func (k *socket) open(network string, config *tls.Config) error {
	raw, err := new(net.Dialer).DialContext(k.ctx, network, k.address)
	if err != nil {
		return err
	}
	context.AfterFunc(k.ctx, func() { _ = raw.Close() })
	k.Conn = raw
	if config = config.Clone(); config != nil {
		host, _, _ := net.SplitHostPort(k.address)
		config.ServerName = cmp.Or(config.ServerName, host)
		secure := tls.Client(raw, config)
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("the TLS handshake failed: %w", err)
		}
		k.Conn = secure
	}
	k.in = bufio.NewReader(k.Conn)
	return nil
}

func (k *socket) Read(p []byte) (n int, err error) {
	if k.timeout == 0 {
		if err = k.peekGreeting(); err != nil {
			k.drop(err)
			return 0, err
		}
	}
	if n, err = k.in.Read(p); err != nil {
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
	return n, err
}

// peekGreeting learns the negotiated timeout, for which the Conn has no getter.
// It also keeps the Conn from taking another protocol's bytes for a huge length.
func (k *socket) peekGreeting() error {
	const minSize, maxSize, timeoutAt = 20, 256, 8
	head, err := k.in.Peek(4)
	if err == nil {
		size := binary.BigEndian.Uint32(head)
		if size < minSize || size > maxSize {
			return errNotZooKeeper
		}
		head, err = k.in.Peek(4 + int(size))
	}
	if err != nil {
		return fmt.Errorf("the server gave no session (it may lack a quorum, be full, or need zks:// or a client certificate): %w", err)
	}
	k.greeting.Stop()
	k.timeout = time.Duration(max(binary.BigEndian.Uint32(head[timeoutAt:]), 1)) * time.Millisecond
	return nil
}

// Write leaves it to Read to report a fault. A Conn answers a request twice if
// its write fails, and blocks for good when that request is its own AddAuth.
func (k *socket) Write(p []byte) (int, error) {
	if _, err := k.Conn.Write(p); err != nil {
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
	return len(p), nil
}

// Close does not wait, as a TLS goodbye to a silent server would.
func (k *socket) Close() error {
	k.drop(zk.ErrConnectionClosed)
	return nil
}
