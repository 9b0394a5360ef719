package zklock

// Group commit: the writes of many queues go as one Multi, and so one fsync.
//
// A new lock's parent is made in the same Multi as its first node. That needs no
// listing, and never leaves a container that has had no child, which the server
// would not reap. The Conn cannot decode the result for a container, and reports
// ErrAPIError although the Multi was made. So those writes go last, where no
// result is needed, and the read that fetches the czxid confirms the commit.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// maxMultiSize is well under the 1 MB at which the server drops the connection.
const maxMultiSize = 256 << 10

func (s *session) sendWrites(queues []*queue) {
	var old, fresh []*write
	s.mu.Lock()
	k := s.socket
	for _, q := range queues {
		var w *write
		if s.up {
			w = q.planWrite()
		}
		switch {
		case w == nil || len(w.ops) == 0:
			q.busy = false
			q.settle()
		case w.fresh:
			fresh = append(fresh, w)
		default:
			old = append(old, w)
		}
	}
	s.unlock()
	s.commit(k, append(old, fresh...))
}

func (s *session) commit(k *socket, writes []*write) {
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
	if size > maxMultiSize && len(writes) > 1 {
		s.commitHalves(k, writes)
		return
	}

	sent := time.Now()
	results, err := s.conn.Multi(requests...)
	took := time.Since(sent)
	if i := firstRejected(results); i >= 0 {
		s.commitHalves(k, s.reject(writes, i, err))
		return
	}
	var stat zk.Stat
	if err == nil || errors.Is(err, zk.ErrAPIError) && writes[len(writes)-1].fresh {
		stat, err = s.confirm(writes, results)
	}
	s.finish(writes, func() {
		if err != nil {
			for _, w := range writes {
				w.unanswered(cmp.Or(s.fault, err))
			}
			return
		}
		s.wrote(k, sent)
		s.roundTrip += (min(took, 2*cmp.Or(s.roundTrip, time.Millisecond)) - s.roundTrip) / 4
		if stat.Ctime != 0 {
			s.clock.set(stat.Ctime)
		}
		for _, w := range writes {
			w.committed(stat.Czxid)
		}
	})
}

// commitHalves bounds the cost of rejections. The server names only the first,
// so to try the rest again as a whole could take a round trip for each.
func (s *session) commitHalves(k *socket, writes []*write) {
	halves := [][]*write{writes[:len(writes)/2], writes[len(writes)/2:]}
	pipeline(len(halves), func(i int) { s.commit(k, halves[i]) })
}

// reject deals with the write that has the Multi's nth operation, and returns the others.
func (s *session) reject(writes []*write, n int, err error) []*write {
	i := 0
	for ; n >= len(writes[i].ops); i++ {
		n -= len(writes[i].ops)
	}
	w := writes[i]
	if w.ops[n].change == createParent && errors.Is(err, zk.ErrNoNode) {
		err = cmp.Or(s.makePath(s.rootPath(), s.acl), err)
	}
	if w.ops[n].change == createRecordDir && errors.Is(err, zk.ErrNoNode) {
		err = cmp.Or(s.makeRecordRoot(), err)
	}
	s.finish(writes[i:i+1], func() { w.rejected(w.ops[n], err) })
	return slices.Concat(writes[:i], writes[i+1:])
}

// confirm names the new nodes and returns the Stat of one. Beside that read, it
// fetches the listings and records that are wanted.
func (s *session) confirm(writes []*write, results []zk.MultiResponse) (stat zk.Stat, err error) {
	var newest string
	for _, w := range writes {
		newest = cmp.Or(w.readResults(take(&results, len(w.ops))), newest)
	}
	if newest == "" {
		return stat, nil
	}
	fetches := s.planFetches(writes)
	pipeline(1+len(fetches), func(i int) {
		if i > 0 {
			fetches[i-1](s.conn)
			return
		}
		var found *zk.Stat
		if _, found, err = s.conn.Get(newest); err == nil {
			stat = *found
		}
	})
	return stat, err
}

func (s *session) planFetches(writes []*write) (fetches []func(*zk.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if w.list {
			fetches = append(fetches, w.fetchListing)
		}
		switch {
		case !w.list && !w.fresh:
		case s.index.mayHave(w.queue.name()):
			fetches = append(fetches, w.fetchRecords)
		default:
			w.hasRecords = true
		}
	}
	return fetches
}

// readResults returns the path of the write's last new node, if it has any.
func (w *write) readResults(results []zk.MultiResponse) (newest string) {
	sequence := 0
	for i := range w.ops {
		o := &w.ops[i]
		if o.change != createNode {
			continue
		}
		if w.fresh {
			o.path = fmt.Sprintf("%s%0*d", o.ticket.path, sequenceDigits, sequence)
			sequence++
		} else {
			o.path = results[i].String
		}
		newest = o.path
	}
	if w.counted {
		w.takeCensus(newest, results[len(results)-1].Stat)
	}
	return newest
}

// fetchListing leaves a fault to the queue's next step, which will list again.
func (w *write) fetchListing(conn *zk.Conn) {
	if names, stat, err := conn.Children(w.queue.path); err == nil {
		w.children, w.changedAt = parseChildren(names), stat.Pzxid
		w.checkCrowd(conn)
	}
}

func (w *write) fetchRecords(conn *zk.Conn) {
	records, err := readRecords(conn, w.queue.recordDir(w.queue.name()))
	w.records, w.hasRecords = records, err == nil
}

func (s *session) finish(writes []*write, apply func()) {
	s.mu.Lock()
	defer s.unlock()
	if s.ended != nil {
		return
	}
	apply()
	for _, w := range writes {
		w.queue.busy = false
		w.queue.settle()
	}
}
