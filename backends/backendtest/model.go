package backendtest

import (
	"context"
	"slices"

	"github.com/distlock/distlock"
)

// model is one lock's queue as the rule says it must be, beside the real calls.
type model []*place

type place struct {
	*call
	by    *process
	limit int
	fair  bool
}

// granted is the queue rule. It returns how many places, from the front, hold
// the lock.
func (m model) granted() int {
	for i := range m {
		if slices.ContainsFunc(m[:i+1], func(p *place) bool { return p.limit < i+1 }) {
			return i
		}
	}
	return len(m)
}

// wouldShareTicket reports whether a default caller could be served from its
// process's own line, where turns decide and not the store.
func (m model) wouldShareTicket(p *place) bool {
	return slices.ContainsFunc(m, func(other *place) bool { return !other.fair && other.by == p.by && other.limit == p.limit })
}

// followsTheModel makes random moves, and after each waits for the store and
// every caller to be where the model is.
func followsTheModel(w *world) {
	w.needsModes()
	const moves, longest = 300, 10
	ps, random := w.openMany(3), w.random(0)
	var queue model
	for range moves {
		if random.IntN(longest) < len(queue) {
			i := pick(random, 0, random.IntN(len(queue)))
			if leaver := queue[i]; i < queue.granted() {
				leaver.passes()
			} else {
				leaver.cancel()
				leaver.ends(context.Canceled)
			}
			queue = slices.Delete(queue, i, i+1)
		} else {
			p := &place{by: pick(random, ps...), limit: pick(random, 1, 2, 3, 4, w.anyLimit(random), w.anyLimit(random))}
			p.fair = random.IntN(2) == 0 || queue.wouldShareTicket(p)
			queue = queue.arrive(w, p, random.IntN(4) == 0)
		}

		holders := queue.granted()
		for _, holder := range queue[:holders] {
			holder.enters()
		}
		w.eventually(func() error {
			_, err := w.queueIs(w.key, holders, len(queue)-holders)
			for _, waiter := range queue[holders:] {
				waiter.waits()
			}
			return err
		})
	}
}

// arrive has p join the queue, or with try make one attempt and leave.
func (m model) arrive(w *world, p *place, try bool) model {
	w.Helper()
	opts := []distlock.Option{mode(p.limit)}
	if p.fair {
		opts = append(opts, distlock.Fair())
	}
	joined := append(m, p) //nolint:gocritic // m is the queue without p.
	switch {
	case !try:
		p.call = p.by.start(w.key, opts...)
		return joined
	case joined.granted() == len(joined):
		w.must(p.by.try(w.key, opts...))
	default:
		p.by.findsBusy(w.key, opts...)
	}
	return m
}
