package redislock

import (
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/distlock/distlock/internal/engine"
)

var (
	errBadReply = errors.New("the script's reply is malformed")
	errLate     = errors.New("the request reached Redis too late")
)

// reply is what batch.lua returns.
type reply struct {
	outcomes   string
	serverTime int64 // zero if no operation needed it
	failures   string
}

func readReply(call *redis.Cmd, ops int) (r reply, err error) {
	text, err := call.Text()
	if err != nil {
		return r, err
	}
	text, r.failures, _ = strings.Cut(text, "\n")
	if len(text) < ops {
		return r, errBadReply
	}
	r.outcomes = text[:ops]
	if stamp := text[ops:]; stamp != "" {
		if r.serverTime, err = strconv.ParseInt(stamp, 10, 64); err != nil {
			return r, errBadReply
		}
	}
	return r, nil
}

// witnessMatched reads the outcome that comes after those of a call's operations.
func witnessMatched(call *redis.Cmd, ops int) bool {
	text, _ := call.Text()
	return len(text) > ops && outcome(text[ops]) == outcomeDone
}

// next returns what became of the next operation.
func (r *reply) next() (engine.Outcome, error) {
	letter := outcome(r.outcomes[0])
	r.outcomes = r.outcomes[1:]
	switch known := letter.forEngine(); {
	case known != 0:
		return known, nil
	case letter == outcomeLate:
		return 0, errLate
	case letter == outcomeError:
		var text string
		text, r.failures, _ = strings.Cut(r.failures, "\n")
		return 0, classify(errors.New(text))
	}
	return 0, errBadReply
}
