package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
)

// workerVariable, in the environment, makes this program a worker. It holds an
// assignment as JSON.
const workerVariable = "DISTLOCK_CHAOS_WORKER"

// assignment is what the harness tells a worker.
type assignment struct {
	ID                     int32
	Seed                   uint64
	URL, Register, Journal string
	TTL, Pace              time.Duration
}

// worker is a process that takes locks, seen from within.
type worker struct {
	assignment
	locks    *distlock.Locker
	journal  *journal
	register *register
	draining atomic.Bool
}

// opener is how a worker gets its Backend, so that tests can give it a broken one.
type opener func(ctx context.Context, url string, opts ...backends.Option) (distlock.Backend, error)

// workIfAssigned returns only if this process is not a worker.
func workIfAssigned(open opener) {
	text, assigned := os.LookupEnv(workerVariable)
	if !assigned {
		return
	}
	log.SetFlags(log.Lmicroseconds)
	if err := work(text, open); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// work makes calls until a byte arrives on stdin. It then drains, answers with a
// byte, and keeps its Backend open until stdin closes: closing it would hide leaks.
func work(text string, open opener) (err error) {
	w := new(worker)
	if err := json.Unmarshal([]byte(text), &w.assignment); err != nil {
		return err
	}
	if w.journal, err = mapFile[journal](w.Journal); err != nil {
		return err
	}
	if w.register, err = mapFile[register](w.Register); err != nil {
		return err
	}
	var backend distlock.Backend
	err = poll(patience, func() (err error) {
		backend, err = open(context.Background(), w.URL)
		return err
	})
	if err != nil {
		return err
	}
	w.locks = distlock.New(backend)

	var callers sync.WaitGroup
	for i, c := range append(allCallers(w.TTL), w.newerCallers()...) {
		callers.Go(func() { w.keepCalling(c, rand.New(rand.NewPCG(w.Seed, uint64(i)))) })
	}
	_, err = os.Stdin.Read(make([]byte, 1))
	w.draining.Store(true)
	err = errors.Join(err, w.locks.Shutdown(context.Background()))
	callers.Wait()
	_, answerErr := os.Stdout.WriteString("\n")
	_, waitErr := io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, answerErr, waitErr, backend.Close())
}

func (w *worker) keepCalling(c caller, rng *rand.Rand) {
	for !w.draining.Load() {
		for range c.burst {
			w.call(context.Background(), c.plan(rng), nil)
		}
		// All callers of all workers wake on one beat, so they collide without
		// starving the servers of CPU.
		time.Sleep(w.Pace - time.Duration(now())%w.Pace)
	}
}
