package redislock

import (
	_ "embed"

	"github.com/distlock/distlock/internal/engine"
)

// recordSuffix makes a lock's key that of its record. The two share a hash tag, and
// no pattern for locks, which end in a brace, matches a record.
const recordSuffix = ":once"

//go:embed record.lua
var recordLua string

// carryRecord makes o look for its lock's record, or write it, if the engine asks.
func (o *op) carryRecord(asked *engine.Op) {
	if asked.Once && o.isClaim() || asked.Remember > 0 {
		o.recordKey, o.window = o.key+recordSuffix, milliseconds(asked.Remember)
	}
}

// writesRecord reports whether o is a release or a keep that carries a record.
func (o *op) writesRecord() bool { return o.recordKey != "" && !o.isClaim() }

// submitApart sends o and its record's part one after the other. While a slot
// migrates, its keys can be on two nodes, and Redis refuses a call that names both.
func (b *Backend) submitApart(o op) {
	onLock, onRecord := o, op{key: o.recordKey, verb: verbLook}
	onLock.recordKey, onLock.expansion = "", expansionUnknown
	onLock.asking, onLock.redirects = false, 0 // it starts again at the owner of the slot
	if o.isClaim() {
		onLock.asker = askerFunc(func(claimed engine.Result) {
			onRecord.asker = askerFunc(func(looked engine.Result) {
				if looked.Outcome != engine.Absent {
					claimed.Outcome, claimed.Err = looked.Outcome, looked.Err
				}
				o.asker.Answer(claimed)
			})
			b.topology.submit(onRecord)
		})
		b.topology.submit(onLock)
		return
	}

	onLock.asker = askerFunc(func(left engine.Result) {
		if o.verb == verbRelease {
			left.Unconfirmed = nil // only the record needed replicas
		}
		o.asker.Answer(left)
	})
	onRecord.verb, onRecord.milliseconds = verbRemember, o.window
	onRecord.asker = askerFunc(func(written engine.Result) {
		if written.Err != nil || written.Unconfirmed != nil {
			o.answer(written)
			return
		}
		b.topology.submit(onLock)
	})
	b.topology.submit(onRecord)
}
