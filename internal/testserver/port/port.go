// Package port hands out loopback TCP ports that stay reserved while nothing
// listens on them, so that a server can be restarted on its port while other
// test binaries start theirs.
package port

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// The range, and the same range moved up by busOffset, lie below the ports
// that Linux and macOS give to outgoing connections.
const (
	first     = 12000
	count     = 10000
	busOffset = 10000 // a Redis Cluster node also listens this far above its port
)

// Port is a reserved TCP port.
type Port struct {
	Number int

	// The UDP port of the same number is the reservation: only one process can
	// bind it, and the kernel frees it however that process ends.
	reservation net.PacketConn
}

// Reserve returns a port that nobody has reserved or listens on.
func Reserve() (*Port, error) {
	var err error
	for range 1000 {
		p := &Port{Number: first + rand.IntN(count)}
		if p.reservation, err = net.ListenPacket("udp", p.Addr()); err != nil {
			continue
		}
		if err = errors.Join(probe(p.Number), probe(p.Number+busOffset)); err == nil {
			return p, nil
		}
		p.Release()
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

// Addr returns the port as host:port.
func (p *Port) Addr() string { return "127.0.0.1:" + strconv.Itoa(p.Number) }

// Release ends the reservation.
func (p *Port) Release() { _ = p.reservation.Close() }

// probe fails if some other program listens on the port. It binds without
// listening: a child forked at this moment inherits the socket, and a listener
// would then be in the way of the real server.
func probe(number int) error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: number})
}
