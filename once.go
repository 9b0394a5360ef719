package distlock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/distlock/distlock/internal/lockctx"
	"github.com/distlock/distlock/internal/queue"
)

// Once makes a call's success count for everybody. When fn returns nil, the store
// remembers that for the window, and further calls with Once on that key fail with
// ErrDuplicate. A failure or a panic is not remembered, so the next caller runs.
//
// A caller that comes while fn runs waits as usual, and then gets ErrDuplicate or
// runs. Calls without Once ignore what is remembered, and Break forgets it.
//
// It is for a call with one exclusive key; for a set, see Key.Once. It is not
// "exactly once": a crash just after the work, or a store that loses its data, lets
// fn run again.
func Once(window time.Duration) Option { return Option{onceOption, int64(window)} }

// Once returns k as a key whose success is remembered, as with the option Once. In
// a set, only the keys so marked are remembered, and any of them makes the call a
// duplicate. Of several windows, the first that was put on the key counts, and not the call's.
//
// If k is a set or the window makes no sense, the Key is invalid, and its error
// matches ErrInvalidOption too.
func (k Key) Once(window time.Duration) Key {
	if k.Err() != nil {
		return k
	}
	if err := cmp.Or(checkHold("Once", window), k.checkNotASet()); err != nil {
		return InvalidKey(err)
	}
	mode := k.modes.at(0)
	mode.window = cmp.Or(mode.window, window)
	k.modes = packModes([]keyMode{mode})
	return k
}

// HasOnce reports whether a call with key and opts is under Once. An adapter needs to
// know: it must then tell Do of its handler's failure, and not turn a success into one.
func HasOnce(key Key, opts ...Option) bool { return key.hasOnce() || hasOption(opts, onceOption) }

func (k Key) checkNotASet() error {
	if k.size() > 1 {
		return invalidOption("Once cannot go on a set: put Key.Once on the key to remember, as in All(order.Once(time.Hour), stock)")
	}
	return nil
}

// hasOnce reports whether any of k's locks has a window of its own.
func (k Key) hasOnce() bool {
	for i := range k.modes.len() {
		if k.modes.at(i).window > 0 {
			return true
		}
	}
	return false
}

// checkOnce returns why a call cannot honour the Once of its key or its options.
func checkOnce(key Key, s settings, end ending) error {
	if s.once == 0 && !key.hasOnce() {
		return nil
	}
	if end == onRelease {
		return invalidOption("Once needs to know whether the work succeeded, so it goes with Do and not with Acquire")
	}
	if s.once > 0 && key.size() > 1 {
		return key.checkNotASet()
	}
	for i := range key.size() {
		mode := key.modes.at(i)
		if limit := mode.resolve(s.limit); limit != 1 && cmp.Or(mode.window, s.once) > 0 {
			return invalidOption("Once needs an exclusive key, not a %v one", Mode(limit))
		}
	}
	return nil
}

// remembers reports whether p's success is to be recorded. Re-entry records nothing.
func (p *part) remembers() bool { return p.window > 0 && p.outer == nil }

func (k *Lock) remembers() bool {
	for i := range k.parts {
		if k.parts[i].remembers() {
			return true
		}
	}
	return false
}

// runOnce is the rest of Do, for a Lock whose success is to be recorded.
func (k *Lock) runOnce(fn func(context.Context) error) (err error) {
	succeeded := false // also after a panic
	defer func() {
		if succeeded {
			err = k.releaseRecording()
		} else {
			err = result(err, k.Release())
		}
	}()
	err = lockctx.Shield(k.Context(), fn)
	succeeded = err == nil
	return err
}

// releaseRecording is Release, with each record written before its lock is freed.
func (k *Lock) releaseRecording() error {
	since := k.locker.table.Now()
	// A nested call can put the release off for long, so then it cannot carry the records.
	apart := k.wasReentered()
	records := make([]*queue.Record, 0, 1)
	for i := range k.parts {
		if p := &k.parts[i]; p.remembers() {
			records = append(records, p.hold.Remember(p.window, apart))
		}
	}
	if !apart {
		_ = k.Release() // its error is read below
	}
	var failures []error
	for _, record := range records {
		if why := record.Await(since); why != nil {
			failures = append(failures, describe(ErrNotRecorded, k.show(record.Lock()), why))
		}
	}
	loss := k.Release()
	if len(failures) == 0 {
		return loss
	}
	return errors.Join(slices.Insert(failures, 0, loss)...)
}

func (k *Lock) wasReentered() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pins != nil
}
