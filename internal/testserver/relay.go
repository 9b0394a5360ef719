package testserver

import (
	"io"
	"net"
	"sync"
	"time"
)

// startRelay returns an address that leads to upstream, even if that begins to
// listen only a moment after the client has connected.
//
// After an election a follower may dial before its leader listens. It retries a
// refusal, but a proxy accepts and then hangs up, and that costs a new election.
func (s *site) startRelay(upstream string) (string, error) {
	ports, err := s.reserve(1)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", ports[0].Addr())
	if err != nil {
		return "", err
	}
	var relaying sync.WaitGroup
	relaying.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relaying.Go(func() { relay(client, upstream) })
		}
	})
	s.onClose(func() {
		_ = listener.Close()
		relaying.Wait()
	})
	return ports[0].Addr(), nil
}

func relay(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	for tries := 0; err != nil && tries < 50; tries++ {
		time.Sleep(20 * time.Millisecond)
		server, err = net.Dial("tcp", upstream)
	}
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
