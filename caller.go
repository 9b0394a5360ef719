package distlock

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/callsite"
	"github.com/distlock/distlock/internal/keyenc"
)

// This file is what an operator is told about a call. A call notes only its line of
// code. The rest is worked out if its hold lasts.

// Caller describes the call behind a Holder, once it has held its lock for about a
// second: since when, and its key, line of code, trace and note.
type Caller = driver.Caller

// ShowValues shows the keys of these scopes with their values, as in stock(42): in
// errors, logs and spans, and to whoever can read the store. Values can be private, so
// all others are shown only as a hash. The names of the locks do not change.
func ShowValues(scopes ...Scope) LockerOption {
	return func(l *Locker) { l.shown = append(l.shown, scopes...) }
}

// LongHold sets how long a call may hold its lock before that is logged, once. It is at
// least 1 s, and a minute by default. With Forever nothing is logged. Nor is a leader.
func LongHold(d time.Duration) LockerOption { return func(l *Locker) { l.longHold = d } }

type noteKey struct{}

// WithNote returns a context whose calls tell an operator what they are doing, if they
// hold a lock for long. The note is logged and stored, so it should have nothing private.
// It is cut to 256 bytes, and what is not printable is escaped.
func WithNote(ctx context.Context, note string) context.Context {
	return context.WithValue(ctx, noteKey{}, note)
}

// CalledFrom sets the line of code that Status and the log give for a long hold. By
// default that is the first line of the guarded function, or the call of Acquire, which
// in a helper or an adapter is the same for every caller. As with runtime.Caller, 0 is
// the line that calls CalledFrom, and 1 is the line that called that function.
func CalledFrom(skip int) Option {
	var pc [1]uintptr
	runtime.Callers(2+max(skip, 0), pc[:])
	return Option{siteOption, int64(callsite.At(pc[0]))}
}

// DeclaredAt is CalledFrom for the line that declares fn, a function or a method
// expression such as (*Shop).buy. It costs less, and distlock-gen uses it.
func DeclaredAt(fn any) Option { return Option{siteOption, int64(callsite.Of(fn))} }

// site returns the value of an Option from CalledFrom or DeclaredAt.
func (o Option) site() callsite.Site { return callsite.Site(o.value) }

// Show returns key as the Locker's errors and logs name it: as Key.String does, but
// with the values of the scopes given to ShowValues.
func (l *Locker) Show(key Key) string {
	switch {
	case len(l.shown) == 0 || key.names == "":
		return key.String()
	case key.size() == 1:
		return l.showName(key.names, key.values)
	}
	return strings.Join(key.values.ShowSet(slices.Collect(key.locks()), l.isShown), ",")
}

func (l *Locker) isShown(name string) bool {
	return slices.Contains(l.shown, Scope(keyenc.ScopeOf(name)))
}

func (l *Locker) showName(name string, values keyenc.Values) string {
	if l.isShown(name) {
		return values.Show(name)
	}
	return name
}

// show returns one of k's locks as errors and logs name it.
func (k *Lock) show(name string) string {
	if k.values == nil {
		return name
	}
	return k.locker.showName(name, *k.values)
}

// Show implements queue.Reporter.
func (o *owner) Show(lock string) string { return (*Lock)(o).show(lock) }

// Describe implements queue.Reporter.
func (o *owner) Describe(lock string) Caller {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.describeIn(o.ctx, lock)
}

// Describe gives a batch the trace and note of its first caller, whose goroutine runs it.
func (m *member[A, R]) Describe(lock string) Caller {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.describeIn(m.callerCtx, lock)
}

// describeIn needs the mutex, which keeps the call from returning meanwhile. Once it has,
// a server may reuse what its context refers to.
func (o *owner) describeIn(ctx context.Context, lock string) Caller {
	caller := Caller{Site: o.site.String()}
	if shown := o.Show(lock); shown != lock {
		caller.Key = shown
	}
	if o.state == released { // only a nested Acquire keeps it
		return caller
	}
	caller.Note, _ = ctx.Value(noteKey{}).(string)
	if tracer, ok := o.locker.observer.(Tracer); ok {
		caller.Trace = tracer.TraceID(ctx)
	}
	return caller
}

// MarkLong implements queue.Reporter.
func (o *owner) MarkLong() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	isNews := !o.mayBeLong
	o.mayBeLong = true
	return isNews
}
