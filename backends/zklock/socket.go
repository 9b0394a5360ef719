package zklock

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

var (
	errSilent       = errors.New("the server does not answer")
	errNotZooKeeper = errors.New("the answer is not ZooKeeper's")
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
	unread   int           // bytes of the packet that the Conn is reading
	zxid     *atomic.Int64

	mu      sync.Mutex
	holding *time.Timer // set while requests are held back
	held    []byte
}

func (k *socket) open(config *tls.Config) (err error) {
	if k.Conn, err = dial(k.ctx, k.address, config); err == nil {
		k.in = bufio.NewReader(k.Conn)
	}
	return err
}

func (k *socket) Read(p []byte) (n int, err error) {
	if k.timeout == 0 {
		if err = k.peekGreeting(); err != nil {
			k.drop(err)
			return 0, err
		}
	}
	if k.unread == 0 {
		err = k.peekReply()
	}
	if err == nil {
		n, err = k.in.Read(p[:min(len(p), k.unread)])
		k.unread -= n
	}
	if err != nil {
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
	return n, err
}

// peekReply learns the server's zxid, for which the Conn has no getter either.
func (k *socket) peekReply() error {
	const zxidAt, zxidEnd = 8, 16
	head, err := k.in.Peek(zxidEnd)
	if err != nil {
		return err
	}
	k.unread = 4 + int(binary.BigEndian.Uint32(head))
	k.zxid.Store(max(k.zxid.Load(), int64(binary.BigEndian.Uint64(head[zxidAt:]))))
	return nil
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
		return fmt.Errorf("the server gave no session: %w", err)
	}
	k.greeting.Stop()
	k.unread = len(head)
	k.timeout = time.Duration(max(binary.BigEndian.Uint32(head[timeoutAt:]), 1)) * time.Millisecond
	return nil
}

// awaitWatches holds requests back until the Conn has set its watches again. It
// asks for the changes since the last zxid that it saw, and reads that zxid while
// answers may already be raising it: a data race, which could hide a Break. A Conn
// with no watches sends nothing, so the wait has an end.
func (k *socket) awaitWatches() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holding = time.AfterFunc(k.timeout/16, func() {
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
	const opcodeAt, opAuth, opSetWatches = 8, 100, 101
	k.mu.Lock()
	defer k.mu.Unlock()
	switch opcode := binary.BigEndian.Uint32(packet[opcodeAt:]); {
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
		k.drop(fmt.Errorf("the connection broke: %w", err))
	}
}

// Close does not wait, as a TLS goodbye to a silent server would.
func (k *socket) Close() error {
	k.drop(zk.ErrConnectionClosed)
	return nil
}
