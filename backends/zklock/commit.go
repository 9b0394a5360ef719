package zklock

// Group commit: the writes of many queues go as one Multi, and so one fsync.
//
// A new lock's parent is made in the same Multi as its first node. That needs no
// listing, and never leaves a container that has had no child, which the server
// would not reap. A Multi gives no results from a container on, so those writes go
// last: their nodes' numbers start at zero, and need no result.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

func (s *session) sendWrites(queues []*queue) {
	var first, last []*write
	s.mu.Lock()
	departure := s.server.Depart()
	for _, q := range queues {
		var w *write
		if s.isUp() {
			w = q.planWrite()
		}
		switch {
		case w == nil || len(w.ops) == 0:
			q.endStep()
		case w.makesParent:
			last = append(last, w)
		default:
			first = append(first, w)
		}
	}
	s.mu.Unlock()
	s.commit(departure, append(first, last...))
}

func (s *session) commit(departure zksession.Departure, writes []*write) {
	var requests []any
	size := 0
	for _, w := range writes {
		size += w.size()
		for _, o := range w.ops {
			requests = append(requests, o.request)
		}
	}
	if size == 0 {
		return
	}
	if size > zksession.MaxMultiSize && len(writes) > 1 {
		s.commitHalves(departure, writes)
		return
	}

	sent := time.Now()
	results, err := s.server.Multi(requests...)
	took := time.Since(sent)
	if rejection, ok := errors.AsType[*zksession.RejectedError](err); ok {
		s.commitHalves(departure, s.reject(writes, rejection))
		return
	}
	var created *zk.Stat
	if err == nil {
		created, err = s.fetchAfter(writes, results)
	}
	if err != nil {
		s.finish(writes, func() { s.unanswered(writes, err) })
		return
	}
	s.finish(writes, func() {
		s.server.Wrote(departure)
		s.roundTrip = smoothRoundTrip(s.roundTrip, took)
		s.committed(writes, created)
	})
}

// commitHalves bounds the cost of rejections. The server names only the first,
// so to try the rest again as a whole could take a round trip for each.
func (s *session) commitHalves(departure zksession.Departure, writes []*write) {
	halves := [][]*write{writes[:len(writes)/2], writes[len(writes)/2:]}
	zksession.Pipeline(len(halves), func(i int) { s.commit(departure, halves[i]) })
}

// smoothRoundTrip moves an average towards a sample. It caps the sample, since one
// slow answer is more often a busy machine than a slow link.
func smoothRoundTrip(average, sample time.Duration) time.Duration {
	const weight = 4
	sample = min(sample, 2*cmp.Or(average, time.Millisecond))
	return average + (sample-average)/weight
}

// committed takes the Stat of one of the new nodes, or nil if there is none.
func (s *session) committed(writes []*write, created *zk.Stat) {
	var zxid int64
	if created != nil {
		zxid = created.Czxid
		s.server.SetClock(created.Ctime)
	}
	for _, w := range writes {
		w.committed(zxid)
	}
}

func (s *session) unanswered(writes []*write, err error) {
	for _, w := range writes {
		w.unanswered(cmp.Or(s.server.Err(), err)) // the Conn's error says only "closed"
	}
}

// reject finishes the write that caused a rejection, and returns the others.
func (s *session) reject(writes []*write, rejection *zksession.RejectedError) []*write {
	i, n := 0, rejection.Index
	for n >= len(writes[i].ops) {
		n -= len(writes[i].ops)
		i++
	}
	w, err := writes[i], rejection.Err
	if isMissing(err) {
		err = cmp.Or(s.makeMissing(w.ops[n].change), err)
	}
	s.finish(writes[i:i+1], func() { w.rejected(w.ops[n], err) })
	return slices.Concat(writes[:i], writes[i+1:])
}

// fetchAfter names the new nodes, and reads the Stat of one for the czxid that they
// share. In the same round trip it fetches the listings and records that are wanted.
func (s *session) fetchAfter(writes []*write, results []zk.MultiResponse) (created *zk.Stat, err error) {
	var newest string
	for _, w := range writes {
		newest = cmp.Or(w.readResults(take(&results, len(w.ops))), newest)
	}
	if newest == "" {
		return nil, nil
	}
	conn, fetches := s.server.Conn, s.planFetches(writes)
	zksession.Pipeline(1+len(fetches), func(i int) {
		if i == 0 {
			_, created, err = conn.Get(newest)
		} else {
			fetches[i-1](conn)
		}
	})
	return created, err
}

// readResults returns the path of the write's last new node, if it has any.
func (w *write) readResults(results []zk.MultiResponse) (newest string) {
	sequence := 0
	for i := range w.ops {
		o := &w.ops[i]
		if o.change != createNode {
			continue
		}
		if w.makesParent {
			o.path = fmt.Sprintf("%s%0*d", o.ticket.node.path, sequenceDigits, sequence)
			sequence++
		} else {
			o.path = results[i].String
		}
		newest = o.path
	}
	if w.readers.counted {
		w.readCount(newest, results[len(results)-1].Stat)
	}
	return newest
}

// planFetches runs after the Multi, so the index covers every record made before it.
// A fetch that fails is left to the queue's next step.
func (s *session) planFetches(writes []*write) (fetches []func(*zk.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if w.wantsListing {
			fetches = append(fetches, w.fetchListing)
		}
		switch {
		case !w.wantsListing && !w.makesParent:
		case s.index.mayHave(w.queue.name()):
			fetches = append(fetches, w.fetchRecords)
		default:
			w.hasRecords = true
		}
	}
	return fetches
}

func (w *write) fetchListing(conn *zk.Conn) {
	if names, stat, err := conn.Children(w.queue.path); err == nil {
		w.children, w.changedAt = parseChildren(names), stat.Pzxid
		w.fetchCrowd(conn)
	}
}

func (w *write) fetchRecords(conn *zk.Conn) {
	records, err := readRecords(conn, w.queue.recordDir())
	w.records, w.hasRecords = records, err == nil
}

// finish takes in the outcome of writes, and lets their queues go on.
func (s *session) finish(writes []*write, takeIn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasEnded() {
		return
	}
	takeIn()
	for _, w := range writes {
		w.queue.endStep()
	}
}
