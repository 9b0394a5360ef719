package distlock

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

// Shared returns k as a read lock, whatever the mode of the call that takes it.
//
// Like Exclusive and MaxHolders, it applies only to those of k's locks that have
// no mode yet. A set that names one lock in two modes takes the stricter.
func (k Key) Shared() Key { return k.withLimit(driver.Unlimited) }

// Exclusive returns k as a lock with one holder, even in a set or a call that is
// Shared or has MaxHolders. A lock of k that has a mode already keeps it.
func (k Key) Exclusive() Key { return k.withLimit(1) }

// MaxHolders returns k as a semaphore that up to n callers hold at once, whatever
// the mode of the call that takes it. A lock of k that has a mode already keeps it.
//
// If n makes no sense the Key is invalid, and its error matches ErrInvalidOption too.
func (k Key) MaxHolders(n int) Key {
	if err := checkMaxHolders(int64(n)); err != nil {
		return InvalidKey(err)
	}
	return k.withLimit(int32(n))
}

func (k Key) withLimit(limit int32) Key {
	if k.Err() != nil {
		return k
	}
	modes := make([]keyMode, k.size())
	for i := range modes {
		mode := k.modes.at(i)
		modes[i] = keyMode{limit: mode.resolve(limit), fixed: true, window: mode.window}
	}
	k.modes = packModes(modes)
	return k
}

// strictest returns the lowest limit of k's locks, in a call whose own is callLimit.
func (k Key) strictest(callLimit int32) int32 {
	limit := k.modes.at(0).resolve(callLimit)
	for i := 1; i < k.modes.len(); i++ {
		limit = min(limit, k.modes.at(i).resolve(callLimit))
	}
	return limit
}

// keyMode is what a Key says about the mode of one of its locks. A set can name a
// lock both with a mode and without, and which is stricter is known only at the
// call. Such a lock has a limit, and is not fixed.
type keyMode struct {
	limit int32 // the most holders that the Key allows
	fixed bool  // the call's mode does not apply

	window time.Duration // of its Once, or zero
}

// noMode leaves a lock's mode to the call.
func noMode() keyMode { return keyMode{limit: driver.Unlimited} }

// resolve returns the lock's limit, in a call whose own is callLimit.
func (m keyMode) resolve(callLimit int32) int32 {
	if m.fixed {
		return m.limit
	}
	return min(m.limit, callLimit)
}

// merge returns the mode of a lock that is named both as m and as other.
func (m keyMode) merge(other keyMode) keyMode {
	return keyMode{limit: min(m.limit, other.limit), fixed: m.fixed && other.fixed, window: max(m.window, other.window)}
}

// packedModes has a keyMode for each lock of a Key, or is empty if none has a mode.
// It is a string so that Keys can be compared.
type packedModes string

const (
	packedModeSize = 4 + 8   // a limit and a window
	fixedBit       = 1 << 31 // a limit is positive, so its sign bit is free
)

func packModes(modes []keyMode) packedModes {
	if !slices.ContainsFunc(modes, func(m keyMode) bool { return m != noMode() }) {
		return ""
	}
	packed := make([]byte, 0, len(modes)*packedModeSize)
	for _, m := range modes {
		bits := uint32(m.limit)
		if m.fixed {
			bits |= fixedBit
		}
		packed = binary.BigEndian.AppendUint32(packed, bits)
		packed = binary.BigEndian.AppendUint64(packed, uint64(m.window))
	}
	return packedModes(packed)
}

func (p packedModes) len() int { return len(p) / packedModeSize }

// at returns the mode of the Key's ith lock.
func (p packedModes) at(i int) keyMode {
	if p == "" {
		return noMode()
	}
	packed := []byte(p[i*packedModeSize:][:packedModeSize])
	bits, window := binary.BigEndian.Uint32(packed), binary.BigEndian.Uint64(packed[4:])
	return keyMode{limit: int32(bits &^ fixedBit), fixed: bits&fixedBit != 0, window: time.Duration(window)}
}

// mergeModes returns the modes of the set of keys, whose sorted names are given.
func mergeModes(names []string, keys []Key) packedModes {
	if !slices.ContainsFunc(keys, func(key Key) bool { return key.modes != "" }) {
		return ""
	}
	weakest := keyMode{limit: driver.Unlimited, fixed: true} // changes nothing in a merge
	modes := slices.Repeat([]keyMode{weakest}, len(names))
	for _, key := range keys {
		for i, name := range slices.Collect(key.locks()) {
			place, _ := slices.BinarySearch(names, name)
			modes[place] = modes[place].merge(key.modes.at(i))
		}
	}
	return packModes(modes)
}
