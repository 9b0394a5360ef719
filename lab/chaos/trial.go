package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

const (
	workersPerStore = 3
	// calm separates faults. It lets every Backend see the healed store twice.
	calm = 2200 * time.Millisecond
)

// trial is the run on one store.
type trial struct {
	settings
	*store
	dir      string
	register *register
	seats    []*seat
	links    []*proxy.Proxy // of all seats
	started  int32          // how many workers have been
	history  history
}

// seat is a place for one worker after another.
type seat struct {
	*process        // nil while it is empty
	program  string // what its workers run
	url      string
	links    []*proxy.Proxy
}

// runTrial starts a store and its workers, and follows script. It returns an error
// if the harness or a worker broke. The history is then that of the run so far.
func runTrial(s settings, kind topology, dir string, script func(*trial) error) (*history, error) {
	store, err := kind.start()
	if err != nil {
		return &history{topology: kind.name}, err
	}
	defer store.Close()
	t, err := newTrial(s, store, kind.name, dir)
	if err != nil {
		return &history{topology: kind.name}, err
	}
	if err = t.begin(); err == nil {
		err = script(t)
	}
	return &t.history, errors.Join(err, t.finish())
}

func newTrial(s settings, store *store, name, dir string) (t *trial, err error) {
	t = &trial{settings: s, store: store, dir: filepath.Join(dir, name), history: history{topology: name, start: now()}}
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return nil, err
	}
	t.register, err = mapFile[register](t.registerPath())
	return t, err
}

func (t *trial) registerPath() string { return filepath.Join(t.dir, "register") }

// begin seats the workers, and waits until they are served.
func (t *trial) begin() error {
	for range workersPerStore {
		if err := t.addSeat(t.URL()); err != nil {
			return err
		}
	}
	if err := t.awaitService(t.history.start); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	t.history.warm = now()
	return nil
}

// followSchedule deals the kinds of fault like cards, so that all come equally often.
func (t *trial) followSchedule() error {
	rng := rand.New(rand.NewPCG(t.seed, uint64(crc32.ChecksumIEEE([]byte(t.history.topology)))))
	faults := append(workerFaults(), t.faults...)
	for end := t.history.start.add(t.length); ; {
		for _, i := range rng.Perm(len(faults)) {
			if err := t.undergo(faults[i], rng); err != nil {
				return err
			}
			if now() > end || t.history.incidents[len(t.history.incidents)-1].stuck != nil {
				return nil //nolint:nilerr // the checker reports it, as a violation
			}
		}
	}
}

// undergo inflicts one fault, and waits until the store and the workers are over it.
// It then does the same with the fault's sequel.
func (t *trial) undergo(f fault, rng *rand.Rand) error {
	time.Sleep(calm)
	i := incident{kind: f.name, harmless: f.harmless, began: now()}
	err := f.inflict(t, rng)
	i.healed = now()
	if err == nil {
		err = t.awaitHealthy()
	}
	if err == nil {
		i.stuck = t.awaitService(now())
	}
	i.settled = now()
	t.history.incidents = append(t.history.incidents, i)
	t.logf("%s: %s", t.history.topology, i.describe(t.history.start))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", f.name, err)
	case f.sequel != nil && i.stuck == nil:
		return t.undergo(*f.sequel, rng)
	}
	return nil
}

// awaitService waits until every lock has been held since a moment, and every
// brief one by every worker.
func (t *trial) awaitService(since moment) error {
	return poll(t.ttl+patience, func() error {
		for lock := range lockCount {
			var unserved []int32
			for _, s := range t.seats {
				if !s.journal.servedSince(lock, since) {
					unserved = append(unserved, s.ID)
				}
			}
			if len(unserved) == len(t.seats) || len(unserved) > 0 && lock < briefLocks {
				return fmt.Errorf("the workers %v did not get %v in %v", unserved, lock, t.ttl+patience)
			}
		}
		return nil
	})
}

func (t *trial) addSeat(url string) error {
	s := &seat{program: t.program, url: testserver.WithParams(url, fmt.Sprint("ttl=", t.ttl))}
	if t.params != "" {
		s.url = testserver.WithParams(s.url, t.params)
	}
	var routes []string
	for _, addr := range t.proxied {
		link, err := proxy.Start(addr)
		if err != nil {
			return err
		}
		s.links, t.links, routes = append(s.links, link), append(t.links, link), append(routes, link.Addr())
	}
	s.url = strings.Replace(s.url, strings.Join(t.proxied, ","), strings.Join(routes, ","), 1)
	t.seats = append(t.seats, s)
	return t.fill(s)
}

func (t *trial) fill(s *seat) error {
	t.started++
	name := filepath.Join(t.dir, fmt.Sprint("worker-", t.started))
	p, err := startProcess(s.program, assignment{
		ID: t.started, Seed: t.seed<<20 + uint64(t.started), TTL: t.ttl, Pace: t.pace,
		URL: s.url, Register: t.registerPath(), Journal: name + ".journal",
	}, name+".log")
	if err == nil {
		s.process = p
	}
	return err
}

// vacate takes over the records of a worker that has exited.
func (t *trial) vacate(s *seat) error {
	p := s.process
	t.history.records, s.process = append(t.history.records, p.journal.written()...), nil
	return discardFile(p.journal, p.Journal)
}

func (t *trial) replace(s *seat) error { return errors.Join(s.kill(), t.vacate(s), t.fill(s)) }

// finish stops the workers and completes the history.
func (t *trial) finish() (err error) {
	seats := slices.DeleteFunc(t.seats, func(s *seat) bool { return s.process == nil })
	t.history.end = now()
	for _, s := range seats {
		err = errors.Join(err, s.drain())
	}
	t.history.leftovers = poll(t.ttl+patience, t.leftovers)
	for _, s := range seats {
		err = errors.Join(err, s.dismiss(), t.vacate(s))
	}
	for _, link := range t.links {
		link.Close()
	}
	t.history.cells = t.register.snapshot()
	return errors.Join(err, discardFile(t.register, t.registerPath()))
}
