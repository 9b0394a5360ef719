package distlock

import (
	"context"
	"slices"

	"github.com/distlock/distlock/internal/lockctx"
	"github.com/distlock/distlock/internal/queue"
)

// Every caller of a batcher waits for the lock as a caller of Do would, with its
// own context and wait. The one who gets it gathers those who wait behind it, and
// runs the function for all of them on its own goroutine. So a batcher has no
// queue, timer or goroutine of its own.

const defaultMaxBatch = 256

// Result is the outcome of one of a batch's arguments.
type Result[R any] struct {
	Value R
	Err   error
}

// WrapBatch is Wrap for a hot key. The callers who wait for equal keys enter
// together, as one hold with one token, so that one transaction can serve them all.
// fn is given their arguments in order of arrival, and returns a Result for each.
// There is no timer: a lone caller is a batch of one.
//
// A caller whose context or wait ends first is in no batch, and fails as with Do.
// One who is in a batch waits for its outcome, even if its context ends. fn's own
// error, ErrLost and ErrResultCount reach every caller in the batch, and a panic is
// raised again in each as a *BatchPanic.
//
// fn's context has none of the callers' values, and no deadline. It ends when the
// lock is about to be lost, or when all of the callers' contexts have ended. A
// caller whose context holds locks runs alone, with that context.
//
// WrapBatch panics if an argument is nil, if an option makes no sense, or if it is
// given Fair, Shared, MaxHolders, HoldAtLeast or Once. Lease covers one batch.
func WrapBatch[A, R any](l *Locker, key KeyFunc[A], fn func(context.Context, []A) ([]Result[R], error), opts ...Option) func(context.Context, A) (R, error) {
	others := slices.DeleteFunc(slices.Clone(opts), func(o Option) bool { return o.kind == maxBatchOption })
	others = checkWiring("WrapBatch", l == nil || key == nil || fn == nil, others)
	maxSize, err := checkBatchOptions(opts)
	if err != nil {
		panic(err)
	}
	s, _ := resolve(l.defaultWait, others) // checkWiring has passed them
	return (&batcher[A, R]{locker: l, key: key, fn: fn, settings: s, maxSize: maxSize}).call
}

// checkBatchOptions returns the size of the largest batch that opts allow.
func checkBatchOptions(opts []Option) (maxSize int, err error) {
	maxSize = defaultMaxBatch
	for _, o := range opts {
		switch o.kind {
		case maxBatchOption:
			maxSize = int(o.value)
			if maxSize < 1 {
				return 0, invalidOption("MaxBatch(%d) must be at least 1", maxSize)
			}
		case fairOption:
			return 0, invalidOption("WrapBatch cannot be Fair, since a batch overtakes other processes' callers")
		case sharedOption, maxHoldersOption:
			return 0, invalidOption("WrapBatch takes its locks exclusively, so it cannot go with Shared or MaxHolders")
		case holdAtLeastOption:
			return 0, invalidOption("WrapBatch cannot go with HoldAtLeast")
		case onceOption:
			return 0, invalidOption("WrapBatch cannot go with Once, since a batch has many callers' outcomes")
		default:
		}
	}
	return maxSize, nil
}

// checkBatchKey refuses on a key what checkBatchOptions does on a call.
func checkBatchKey(key Key) error {
	if err := key.Err(); err != nil {
		return err
	}
	if key.hasOnce() {
		return invalidOption("WrapBatch cannot go with Once, which %.200q has", key)
	}
	for i := range key.size() {
		if limit := key.modes.at(i).resolve(1); limit != 1 {
			return invalidOption("WrapBatch takes its locks exclusively, and %.200q has one that is %v", key, Mode(limit))
		}
	}
	return nil
}

// batcher is one function that WrapBatch guards.
type batcher[A, R any] struct {
	locker   *Locker
	key      KeyFunc[A]
	fn       func(context.Context, []A) ([]Result[R], error)
	settings settings
	maxSize  int
}

// member is one caller of a batcher.
type member[A, R any] struct {
	*owner  // its own Lock, for as long as it waits
	batcher *batcher[A, R]
	names   string
	arg     [1]A            // an array, so that a lone caller needs no other slice
	left    <-chan struct{} // its context's Done

	callerCtx context.Context // for Describe

	batch  *batch[A, R] // set once it is chosen
	result Result[R]
	own    batch[A, R] // used if it is the first, which saves an allocation
}

// standIn takes a Lock's place in the queue, where the holder can then recognize it.
type standIn interface{ standFor(*owner) queue.Owner }

func (m *member[A, R]) standFor(o *owner) queue.Owner {
	if m.owner != o { // a set's earlier parts are already reading it
		m.owner = o
	}
	return m
}

func (b *batcher[A, R]) call(ctx context.Context, arg A) (R, error) {
	key := b.key(ctx, arg)
	ctx, seen := b.locker.observe(ctx, key, b.settings)
	m := &member[A, R]{batcher: b, names: key.names, arg: [1]A{arg}, left: ctx.Done(), callerCtx: ctx}
	if err := checkBatchKey(key); err != nil {
		return m.result.Value, seen.refused(err)
	}
	alone := hasOpenLock(ctx)
	a := b.locker.newAcquisition(b.settings, onReturn)
	if !alone {
		a.member = m
	}
	lock, err := a.obtain(ctx, key)
	switch {
	case m.batch != nil: // err says only that its own wait is over
		m.follow(ctx, seen)
	case err != nil:
		return m.result.Value, seen.refused(err)
	case alone:
		m.runAlone(ctx, lock, seen)
	default:
		m.runForAll(ctx, lock, seen)
	}
	lockctx.NoteWork(ctx)
	return m.outcome()
}

// runAlone runs a batch of m alone, as Do would.
func (m *member[A, R]) runAlone(ctx context.Context, lock *Lock, seen *observation) {
	if seen != nil {
		seen.event.Batch = 1
	}
	lock.enter(ctx, m.batcher.settings, seen)
	b := newBatch(m, lock)
	defer b.finish()
	b.run()
}

// runForAll runs a batch of m and those who wait behind it.
func (m *member[A, R]) runForAll(ctx context.Context, lock *Lock, seen *observation) {
	lock.parent = nil // the locks that m's context once held are nothing to the others
	lock.enter(context.Background(), m.batcher.settings, nil)
	b := newBatch(m, lock)
	lock.parts[0].hold.Gather(m.batcher.maxSize-1, b.admit)
	defer func() { seen.released(b.loss) }()
	defer b.finish()
	if m.left != nil {
		defer context.AfterFunc(ctx, func() { b.noteLeft(ctx.Err()) })()
	}
	seen.batched(len(b.members))
	b.run()
}

// follow waits for the batch that another caller runs.
func (m *member[A, R]) follow(ctx context.Context, seen *observation) {
	b := m.batch
	seen.batched(len(b.members))
	select {
	case <-b.done:
	case <-m.left:
		b.noteLeft(ctx.Err())
		<-b.done
	}
	seen.released(b.loss)
}

// outcome returns or raises what came of m's batch.
func (m *member[A, R]) outcome() (R, error) {
	b := m.batch
	switch {
	case b.panicked != nil:
		panic(b.panicked)
	case b.err != nil:
		return m.result.Value, result(b.err, b.loss)
	}
	return m.result.Value, result(m.result.Err, b.loss)
}
