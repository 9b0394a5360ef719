package backendtest

import (
	"context"
	"time"

	"github.com/distlock/distlock"
)

// modes are the properties of Fair, Shared and MaxHolders.
func modes() []property {
	return []property{
		{"FairCallersEnterInArrivalOrder", fairOrder},
		{"FairAndDefaultCallersShareOneQueue", fairMixesWithDefault},
		{"ReadersRunTogetherAndExcludeWriters", readersRunTogether},
		{"WaitingWriterHoldsBackLaterReaders", writerHoldsBackReaders},
		{"ReadersEnterWhenTheWriterAheadGivesUp", readersFollowAQuitter},
		{"MaxHoldersAdmitsExactlyN", maxHolders},
		{"OneProcessCanUseEveryPermit", everyPermit},
		{"StrictestLimitAmongHoldersCounts", strictestLimit},
	}
}

// lineUp starts one call for each mode behind the holders of w.key, from the
// processes in rotation, and each only when the one before is in the queue.
func (w *world) lineUp(holders int, ps []*process, modes ...distlock.Option) []*call {
	w.Helper()
	calls := make([]*call, len(modes))
	for i, mode := range modes {
		calls[i] = ps[i%len(ps)].start(w.key, mode)
		w.awaitQueue(w.key, holders, i+1)
	}
	return calls
}

// exclusive is the default mode, for a list of modes.
func exclusive() distlock.Option { return distlock.MaxHolders(1) }

// inOrder checks that the calls enter one by one after lock is released.
func (w *world) inOrder(lock *distlock.Lock, calls []*call) {
	w.Helper()
	for i, next := range calls {
		for _, later := range calls[i:] {
			later.waits()
		}
		w.must(lock.Release())
		lock = next.enters()
	}
}

func fairOrder(w *world) {
	w.needsModes()
	ps, fair := w.openMany(3), distlock.Fair()
	lock := ps[0].hold(w.key, fair)
	w.inOrder(lock, w.lineUp(1, ps, fair, fair, fair, fair, fair, fair, fair, fair, fair))
}

func fairMixesWithDefault(w *world) {
	w.needsModes()
	ps := w.openMany(3)
	lock := w.open().hold(w.key)
	w.inOrder(lock, w.lineUp(1, ps, exclusive(), distlock.Fair(), exclusive(), distlock.Fair(), exclusive()))
}

func readersRunTogether(w *world) {
	w.needsModes()
	a, b := w.open(), w.open()
	var readers []*distlock.Lock
	for _, p := range []*process{a, b, a, b} {
		readers = append(readers, p.hold(w.key, distlock.Shared()))
	}
	writer := b.start(w.key)
	for _, reader := range readers {
		writer.staysOut()
		w.must(reader.Release())
	}
	writer.enters()
	a.findsBusy(w.key, distlock.Shared())
	b.findsBusy(w.key, distlock.Shared())
}

func writerHoldsBackReaders(w *world) {
	w.needsModes()
	ps := w.openMany(3)
	first := w.open().hold(w.key, distlock.Shared())
	calls := w.lineUp(1, ps, exclusive(), distlock.Shared(), distlock.Shared())
	w.must(first.Release())
	writer := calls[0].enters()
	calls[1].staysOut()
	calls[2].waits()
	w.must(writer.Release())
	calls[1].enters()
	calls[2].enters()
}

func readersFollowAQuitter(w *world) {
	w.needsModes()
	w.open().hold(w.key, distlock.Shared())
	calls := w.lineUp(1, w.openMany(3), exclusive(), distlock.Shared(), distlock.Shared())
	calls[0].cancel()
	calls[0].ends(context.Canceled)
	w.within(time.Second, func() {
		calls[1].enters()
		calls[2].enters()
	})
}

func maxHolders(w *world) {
	w.needsModes()
	ps, three := w.openMany(3), distlock.MaxHolders(3)
	var holders []*distlock.Lock
	for _, p := range ps {
		holders = append(holders, p.hold(w.key, three))
	}
	waiters := w.lineUp(3, w.openMany(3), three, three, three) // a holder's own process could pass them by in its turn
	// Any holder's leaving lets the next in, not only the first's or the last's.
	for i, leaver := range []int{1, 0, 2} {
		waiters[i].staysOut()
		w.must(holders[leaver].Release())
		w.within(time.Second, func() { waiters[i].enters() })
	}
	w.awaitQueue(w.key, 3, 0)
}

func everyPermit(w *world) {
	w.needsModes()
	a, b, five := w.open(), w.open(), distlock.MaxHolders(5)
	for range 5 {
		a.hold(w.key, five)
	}
	a.findsBusy(w.key, five)
	b.findsBusy(w.key, five)
}

func strictestLimit(w *world) {
	w.needsModes()
	ps := w.openMany(3)
	ps[0].hold(w.key, distlock.Shared())
	strict := ps[1].hold(w.key, distlock.MaxHolders(2))
	ps[2].findsBusy(w.key, distlock.MaxHolders(5))
	ps[2].findsBusy(w.key, distlock.Shared())
	w.must(strict.Release())
	ps[2].hold(w.key, distlock.MaxHolders(5))
	ps[1].findsBusy(w.key, distlock.MaxHolders(2))
	ps[1].hold(w.key, distlock.MaxHolders(3))
}
