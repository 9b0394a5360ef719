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
func (p *Port) Addr() string { return addr(p.Number) }

// Release ends the reservation.
func (p *Port) Release() { _ = p.reservation.Close() }

func addr(number int) string { return "127.0.0.1:" + strconv.Itoa(number) }

// probe fails if some other program listens on the port.
func probe(number int) error {
	listener, err := net.Listen("tcp", addr(number))
	if err != nil {
		return err
	}
	return listener.Close()
}
