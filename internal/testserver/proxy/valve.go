package proxy

import (
	"fmt"
	"strings"
	"sync"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
)

// valve is a toxic that carries one direction of every connection, and whose
// fault can be changed. Toxiproxy's own toxics have to be added and removed,
// which can strand its goroutines when traffic is flowing.
type valve struct {
	closed <-chan struct{}

	mu      sync.Mutex
	fault   fault
	changed chan struct{} // closed and replaced when fault changes
}

type fault struct {
	discard bool
	delay   time.Duration
	stalled time.Time // connections opened before this are held up
}

// fitValve must be called before link starts.
func fitValve(link *toxiproxy.Proxy, direction stream.Direction, closed <-chan struct{}) (*valve, error) {
	toxics.Register("valve", new(valve))
	toxic, err := link.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type":"valve","stream":%q}`, direction)))
	if err != nil {
		return nil, err
	}
	v := toxic.Toxic.(*valve)
	v.closed, v.changed = closed, make(chan struct{})
	return v, nil
}

func (v *valve) set(change func(*fault)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.fault)
	close(v.changed)
	v.changed = make(chan struct{})
}

func (v *valve) get() (fault, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.fault, v.changed
}

// GetBufferSize lets chunks be read, and so timed, while earlier ones wait.
func (*valve) GetBufferSize() int { return 1024 }

// Pipe carries one connection's chunks until it ends or has lost one.
func (v *valve) Pipe(stub *toxics.ToxicStub) {
	opened := time.Now()
	var drain sync.WaitGroup
	defer drain.Wait()
	defer stub.Close()
	for chunk := range stub.Input {
		if !v.pass(chunk, opened, stub.Output) {
			drain.Go(func() {
				for range stub.Input {
				}
			})
			break
		}
	}
	// A black hole swallows the end of the stream too.
	for fault, changed := v.get(); fault.discard; fault, changed = v.get() {
		select {
		case <-changed:
		case <-v.closed:
			return
		}
	}
}

// pass reports whether it delivered chunk.
func (v *valve) pass(chunk *stream.StreamChunk, opened time.Time, output chan<- *stream.StreamChunk) bool {
	for fault, changed := v.get(); !fault.discard; fault, changed = v.get() {
		out, due := output, (<-chan time.Time)(nil)
		if early := fault.delay - time.Since(chunk.Timestamp); early > 0 {
			out, due = nil, time.After(early)
		}
		if opened.Before(fault.stalled) {
			out = nil
		}
		select {
		case out <- chunk:
			return true
		case <-v.closed:
			return false
		case <-due:
		case <-changed:
		}
	}
	return false
}
