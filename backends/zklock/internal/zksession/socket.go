package zksession

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// Each packet starts with the size of the rest. Offsets count from that size.
const (
	sizeBytes = 4

	minGreetingSize = 20
	maxGreetingSize = 256
	timeoutOffset   = 8 // in the greeting

	zxidOffset = 8 // in a reply
	zxidBytes  = 8

	opcodeOffset = 8 // in a request
	opAuth       = 100
	opSetWatches = 101
)

// watchWaitsPerTimeout makes the wait in awaitWatches a small part of the lease.
const watchWaitsPerTimeout = 16

var (
	// ErrSilent says that a server neither answered nor hung up.
	ErrSilent       = errors.New("the server does not answer")
	errNotZooKeeper = errors.New("the answer is not ZooKeeper's")
)

// socket is one connection to one server, as the Conn sees it. It reads along to
// learn what the Conn has no getters for, and puts one request ahead of the others.
type socket struct {
	net.Conn
	address string
	dialed  time.Time
	ctx     context.Context
	drop    context.CancelCauseFunc // closes the socket, and keeps the first cause

	in       *bufio.Reader
	unread   int           // bytes of the packet that the Conn is reading
	greeting *time.Timer   // drops a socket that the server never greets
	timeout  time.Duration // of the session, as the greeting gave it
	zxid     *atomic.Int64 // the session's

	mu      sync.Mutex
	holding *time.Timer // set while requests are held back
	held    []byte
}

func (k *socket) open(config *tls.Config) error {
	conn, err := dial(k.ctx, k.address, config)
	if err != nil {
		return err
	}
	k.Conn, k.in = conn, bufio.NewReader(conn)
	return nil
}

func (k *socket) isGreeted() bool { return k.timeout != 0 }

// Read stops at the end of a packet, so that it can look at the start of the next.
func (k *socket) Read(p []byte) (int, error) {
	if err := k.peek(); err != nil {
		k.drop(err)
		return 0, err
	}
	n, err := k.in.Read(p[:min(len(p), k.unread)])
	k.unread -= n
	if err != nil {
		k.drop(broke(err))
	}
	return n, err
}

func (k *socket) peek() error {
	switch {
	case k.unread > 0:
		return nil
	case k.isGreeted():
		return k.peekReply()
	}
	return k.peekGreeting()
}

// peekGreeting learns the negotiated timeout. It also keeps the Conn from taking
// another protocol's bytes for a huge size.
func (k *socket) peekGreeting() error {
	packet, err := k.in.Peek(sizeBytes)
	if err == nil {
		size := binary.BigEndian.Uint32(packet)
		if size < minGreetingSize || size > maxGreetingSize {
			return errNotZooKeeper
		}
		packet, err = k.in.Peek(sizeBytes + int(size))
	}
	if err != nil {
		return fmt.Errorf("the server gave no session: %w", err)
	}
	k.greeting.Stop()
	k.unread = len(packet)
	k.timeout = time.Duration(max(binary.BigEndian.Uint32(packet[timeoutOffset:]), 1)) * time.Millisecond
	return nil
}

// peekReply learns the server's zxid.
func (k *socket) peekReply() error {
	header, err := k.in.Peek(zxidOffset + zxidBytes)
	if err != nil {
		return broke(err)
	}
	k.unread = sizeBytes + int(binary.BigEndian.Uint32(header))
	k.zxid.Store(max(k.zxid.Load(), int64(binary.BigEndian.Uint64(header[zxidOffset:]))))
	return nil
}

// awaitWatches holds requests back until the Conn has set its watches again. It
// asks for the changes since the last zxid that it saw, and reads that zxid while
// answers may already be raising it: a data race, which could hide a change. A Conn
// with no watches sends nothing, so the wait has an end.
func (k *socket) awaitWatches() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holding = time.AfterFunc(k.timeout/watchWaitsPerTimeout, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.sendHeld()
	})
}

func (k *socket) sendHeld() {
	if k.holding != nil {
		k.holding.Stop()
		k.send(k.held)
		k.holding, k.held = nil, nil
	}
}

// Write is given one whole packet at a time.
func (k *socket) Write(packet []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	opcode := binary.BigEndian.Uint32(packet[opcodeOffset:])
	switch {
	case k.holding == nil || opcode == opAuth: // whose answer has no zxid
		k.send(packet)
	case opcode == opSetWatches:
		k.send(packet)
		k.sendHeld()
	default:
		k.held = append(k.held, packet...)
	}
	return len(packet), nil
}

// send leaves it to Read to report a fault. A Conn answers a request twice if its
// write fails, and blocks for good when that request is its own AddAuth.
func (k *socket) send(data []byte) {
	if _, err := k.Conn.Write(data); err != nil {
		k.drop(broke(err))
	}
}

// Close does not wait, as a TLS goodbye to a silent server would.
func (k *socket) Close() error {
	k.drop(zk.ErrConnectionClosed)
	return nil
}

func broke(err error) error { return fmt.Errorf("the connection broke: %w", err) }
