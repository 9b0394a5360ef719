package proxy

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"
)

// valve carries one direction of every connection, with a fault that can change.
type valve struct {
	mu      sync.Mutex
	fault   fault
	changed chan struct{} // closed and replaced when fault changes
}

type fault struct {
	discard bool
	delay   time.Duration
	stalled time.Time // connections opened before this are held up
}

// chunk is what one read returned.
type chunk struct {
	data    []byte
	arrived time.Time
}

// backlog lets chunks be read, and so timed, while earlier ones wait.
const backlog = 1024

func newValve() *valve { return &valve{changed: make(chan struct{})} }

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

// carry copies until the source ends or a chunk is lost, and then closes the
// destination. It returns once the source has ended too.
func (v *valve) carry(ctx context.Context, from io.Reader, to io.WriteCloser, opened time.Time) {
	chunks := make(chan chunk, backlog)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { read(from, chunks) })
	for c := range chunks {
		if !v.admit(ctx, c, opened) {
			break
		}
		if _, err := to.Write(c.data); err != nil {
			break
		}
	}
	helpers.Go(func() {
		for range chunks { // the sender must not notice that nobody listens
		}
	})
	v.outlastDiscard(ctx)
	_ = to.Close()
}

func read(from io.Reader, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		chunks <- chunk{bytes.Clone(buffer[:n]), time.Now()}
	}
}

// admit waits until c may pass, and reports false if it is lost instead.
func (v *valve) admit(ctx context.Context, c chunk, opened time.Time) bool {
	for fault, changed := v.get(); !fault.discard; fault, changed = v.get() {
		var due <-chan time.Time
		if !opened.Before(fault.stalled) {
			early := fault.delay - time.Since(c.arrived)
			if early <= 0 {
				return true
			}
			due = time.After(early)
		}
		select {
		case <-ctx.Done():
			return false
		case <-due:
		case <-changed:
		}
	}
	return false
}

// outlastDiscard waits for the end of a black hole, which swallows a close too.
func (v *valve) outlastDiscard(ctx context.Context) {
	for fault, changed := v.get(); fault.discard; fault, changed = v.get() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
