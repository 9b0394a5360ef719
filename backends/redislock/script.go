package redislock

import (
	_ "embed"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/engine"
)

// timeDigits is the length of a server time in microseconds, and so of a token.
const timeDigits = 16

// These come before a verb in the header.
const (
	withFollowers = '+'
	withRecord    = '&'
)

// scriptMode says how a call of the script may store locks.
type scriptMode byte

const (
	modePlain    scriptMode = 'p'
	modeNoExpiry scriptMode = 'n' // the server evicts keys that have one
	// While a Cluster's slot migrates, a script cannot touch a key that it has
	// deleted, and turning a lone holder into a queue does that. So it is forbidden
	// unless the call declares a second key, for which Redis refuses a migrating slot.
	modeNoExpanding         scriptMode = 'P'
	modeNoExpiryNoExpanding scriptMode = 'N'
)

func modeOf(noExpiry, mayExpand bool) scriptMode {
	switch {
	case noExpiry && mayExpand:
		return modeNoExpiry
	case noExpiry:
		return modeNoExpiryNoExpanding
	case mayExpand:
		return modePlain
	}
	return modeNoExpanding
}

//go:embed prelude.lua
var preludeLua string

//go:embed batch.lua
var batchLua string

// script is a layout's Lua, followed by the loop that runs a batch.
type script struct{ source, hash string }

// newScript puts literals in place of the constants that Lua shares with Go. As
// variables, they would be set up again at every call.
func newScript(layoutLua string) *script {
	literals := map[string]string{"LIVENESS": strconv.FormatInt(engine.Liveness.Milliseconds(), 10)}
	for name, letter := range map[string]byte{
		"FIRST": byte(verbFirst), "CLAIM": byte(verbClaim), "TRY": byte(verbTry), "HEARTBEAT": byte(verbHeartbeat),
		"RENEW": byte(verbRenew), "RELEASE": byte(verbRelease), "KEEP": byte(verbKeep), "STRAY": byte(verbStray),
		"BREAK": byte(verbBreak), "COMPARE": byte(verbCompare), "SWEEP": byte(verbSweep), "DESCRIBE": byte(verbDescribe),
		"LOOK": byte(verbLook), "REMEMBER": byte(verbRemember), "FORGET": byte(verbForget), "SWEEP_RECORD": byte(verbSweepRecord),

		"PLAIN": byte(modePlain), "NO_EXPANDING": byte(modeNoExpanding),
		"NO_EXPIRY": byte(modeNoExpiry), "NO_EXPIRY_NO_EXPANDING": byte(modeNoExpiryNoExpanding),
		"HAS_FOLLOWERS": withFollowers, "HAS_RECORD": withRecord,
	} {
		literals[name] = strconv.Itoa(int(letter)) // Lua reads these as bytes, which makes no string
	}
	for name, letter := range map[string]byte{
		"GRANTED": byte(outcomeGranted), "QUEUED": byte(outcomeQueued), "WAITING": byte(outcomeWaiting),
		"DONE": byte(outcomeDone), "NONE": byte(outcomeNone), "BROKEN": byte(outcomeBroken), "LATE": byte(outcomeLate),
		"FAILED": byte(outcomeError), "MUST_EXPAND": byte(outcomeMustExpand), "RECORDED": byte(outcomeRecorded),
	} {
		literals[name] = strconv.QuoteRune(rune(letter))
	}
	source := regexp.MustCompile(`\b[A-Z_]+\b`).ReplaceAllStringFunc(preludeLua+layoutLua+recordLua+batchLua, func(word string) string {
		if literal, ok := literals[word]; ok {
			return literal
		}
		return word
	})
	return &script{source, redis.NewScript(source).Hash()}
}

// call is one run of the script.
type call struct {
	ops      []op
	deadline int64 // the server time after which its claims are too late
	mode     scriptMode
	// spareKey is declared and never touched. See modeNoExpanding.
	spareKey string
	// witness, if set, is compared with the stored one, which adds an outcome.
	witness *view
}

// args returns the command for c, as batch.lua reads it.
func (s *script) args(c call, withSource bool) []any {
	ops, keys := c.ops, len(c.ops)
	if c.spareKey != "" || c.witness != nil {
		keys++
	}
	records := 0
	for i := range ops {
		if ops[i].recordKey != "" {
			records++
		}
	}
	keys += records
	args := make([]any, 0, 5+keys+2*len(ops)+records)
	if withSource {
		args = append(args, "eval", &s.source, keys)
	} else {
		args = append(args, "evalsha", &s.hash, keys)
	}
	const leastDeadline = 1e15 // has all its digits
	header := strconv.AppendInt(make([]byte, 0, timeDigits+2+len(ops)+records), max(c.deadline, leastDeadline), 10)
	header = append(header, byte(c.mode))
	for i := range ops { // pointers, since a value would be copied to the heap
		if ops[i].followers > 0 {
			header = append(header, withFollowers)
		}
		if ops[i].recordKey != "" {
			header = append(header, withRecord)
			args = append(args, &ops[i].recordKey)
		}
		header = append(header, byte(ops[i].sentVerb()))
		args = append(args, &ops[i].key)
	}
	if c.spareKey != "" {
		args = append(args, c.spareKey)
	} else if c.witness != nil {
		args, header = append(args, &c.witness.witnessKey), append(header, byte(verbCompare))
	}
	args = append(args, header)
	for i := range ops {
		o := &ops[i]
		if o.followers > 0 {
			args = append(args, &o.followers)
		}
		args = append(args, &o.ticket)
		if o.verb != verbRelease {
			args = append(args, &o.milliseconds)
		}
		if o.caller != "" {
			args = append(args, &o.caller)
		}
		if o.writesRecord() {
			args = append(args, &o.window)
		}
	}
	if c.witness != nil {
		args = append(args, &c.witness.witnessText)
	}
	return args
}
