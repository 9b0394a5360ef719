package keyenc

import (
	"encoding/binary"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/distlock/distlock/internal/plain"
)

// Values are the values from which a Key's names were made, for a Locker that shows them.
//
// They must not count in ==, since a Key from List, which has only a name, equals the
// Key that was locked. Nor may fmt or reflection find them, since they can be private.
// Go has no safe type for that. So Values is an empty string, equal to any other, whose
// pointer leads to a buffer. Only this file follows it:
//
//	buffer  the size of its records in 4 bytes, its records
//	record  a name, then its frames, each after its size in 1 byte
//
// The record of a Key with one lock has an empty name. The zero Values has no records.
// It is also what cloning the string gives, as package unique does: were the string not
// empty, a clone would point to a buffer with no records behind it.
type Values struct{ empty string }

const (
	headerSize = 4
	// maxKeptFrames is how much of a name's frames is kept: about what fits a table's cell.
	maxKeptFrames = 96
	maxShown      = 128
)

// seal takes over a buffer whose header is still zero.
func seal(buffer []byte) Values {
	binary.BigEndian.PutUint32(buffer, uint32(len(buffer)-headerSize))
	return Values{unsafe.String(&buffer[0], 0)} //nolint:gosec // nothing writes to the buffer again
}

//nolint:gosec // both strings lie within the buffer that seal took over
func (v Values) records() string {
	start := unsafe.StringData(v.empty)
	if start == nil {
		return ""
	}
	size := binary.BigEndian.Uint32([]byte(unsafe.String(start, headerSize)))
	return unsafe.String(start, headerSize+size)[headerSize:]
}

func valuesOf(frames []byte) Values {
	// One more byte than is shown tells that there were more.
	frames = frames[:min(len(frames), maxKeptFrames+1)]
	buffer := make([]byte, headerSize, headerSize+2+len(frames))
	return seal(append(append(buffer, 0, byte(len(frames))), frames...))
}

// JoinValues returns the Values of a set of n Keys. member returns the names and the
// Values of each.
func JoinValues(n int, member func(i int) (names string, v Values)) Values {
	size := headerSize
	for i := range n {
		names, v := member(i)
		if records := v.records(); isNameless(records) {
			size += len(names) + len(records)
		} else {
			size += len(records)
		}
	}
	buffer := make([]byte, headerSize, size)
	for i := range n {
		names, v := member(i)
		records := v.records()
		if isNameless(records) {
			buffer = append(append(buffer, byte(len(names))), names...) // a scope and a hash
			records = records[1:]
		}
		buffer = append(buffer, records...)
	}
	return seal(buffer)
}

func isNameless(records string) bool { return records != "" && records[0] == 0 }

// cutSized splits s after a text that follows its size in one byte.
func cutSized(s string) (text, rest string) {
	end := 1 + int(s[0])
	return s[1:end], s[end:]
}

// all yields the name and the frames of each record.
func (v Values) all() iter.Seq2[string, string] {
	return func(yield func(name, frames string) bool) {
		for records := v.records(); records != ""; {
			var name, frames string
			name, records = cutSized(records)
			frames, records = cutSized(records)
			if !yield(name, frames) {
				return
			}
		}
	}
}

// Show returns one of the Key's names as its scope and values, as in seat(7, A12), or as
// it is if they are not known. The result is printable, and cut if it is long.
func (v Values) Show(name string) string {
	for recorded, frames := range v.all() {
		if recorded == "" || recorded == name {
			return show(name, frames)
		}
	}
	return name
}

// ShowSet returns a set's sorted names, with those that isShown accepts as Show gives them.
// It reads the records once, where a call of Show for each name would take quadratic time.
func (v Values) ShowSet(names []string, isShown func(name string) bool) []string {
	shown := slices.Clone(names)
	for name, frames := range v.all() {
		if i, found := slices.BinarySearch(names, name); found && isShown(name) {
			shown[i] = show(name, frames)
		}
	}
	return shown
}

func show(name, frames string) string {
	return plain.Text(ScopeOf(name)+"("+showFrames(frames)+")", maxShown)
}

func showFrames(frames string) string {
	var more string
	if len(frames) > maxKeptFrames {
		frames, more = frames[:maxKeptFrames], "…"
	}
	var values []string
	for len(frames) > frameSize {
		end := frameSize + int(binary.BigEndian.Uint32([]byte(frames[:frameSize])))
		if end > len(frames) { // it was cut, perhaps inside a character
			values = append(values, showValue(strings.ToValidUTF8(frames[frameSize:], "")))
			break
		}
		values, frames = append(values, showValue(frames[frameSize:end])), frames[end:]
	}
	return strings.Join(values, ", ") + more
}

// showValue quotes a value that could pass for two, for an escape, or for the end of the key.
func showValue(value string) string {
	isSpecial := func(r rune) bool { return !strconv.IsPrint(r) || strings.ContainsRune(`,()"\`, r) }
	if !utf8.ValidString(value) || strings.ContainsFunc(value, isSpecial) {
		return strconv.Quote(value)
	}
	return value
}
