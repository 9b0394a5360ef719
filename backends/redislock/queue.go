package redislock

import (
	_ "embed"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

//go:embed queue.lua
var queueLua string

// queueLayout is distlock's own layout, which queue.lua describes.
type queueLayout struct {
	backend    *Backend
	lua        *script
	wakeUps    *subscriber
	escaper    *strings.Replacer
	keysPrefix string
}

func newQueueLayout(b *Backend) *queueLayout {
	l := &queueLayout{
		backend:    b,
		lua:        newScript(queueLua),
		escaper:    strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D"),
		keysPrefix: b.namespace + ":{",
	}
	// A plain channel reaches every node of a Cluster, so one is enough. Sharded
	// ones are lost in silence on a reconnect or a migration.
	l.wakeUps = newSubscriber(b, b.client, l.onWakeUp, func(string) { b.recheck() })
	l.wakeUps.listenTo(b.namespace + ":wake:" + b.owner)
	return l
}

func (l *queueLayout) start() { l.backend.running.Go(func() { l.wakeUps.run(l.backend.life) }) }

func (l *queueLayout) script() *script            { return l.lua }
func (l *queueLayout) check(*driver.Ticket) error { return nil }
func (l *queueLayout) waitsChanged(*ticket)       {}
func (l *queueLayout) isDeaf() bool               { return l.wakeUps.deaf.Load() }
func (l *queueLayout) masterChanged()             { l.wakeUps.reconnect() }

func (l *queueLayout) canSpare() bool { return true }

func (l *queueLayout) commands(noExpiry bool) []string {
	commands := []string{
		"MGET key", "PTTL key", "PEXPIREAT key 1", "ZADD key 0 v1", "ZREM key v1", "ZSCORE key v1", "ZMSCORE key v1", "ZCOUNT key 0 0",
		"ZRANGEBYSCORE key 0 0", "ZREVRANGEBYSCORE key 0 0", "ZREMRANGEBYSCORE key 0 0",
	}
	if noExpiry {
		commands = append(commands, "PERSIST key")
	}
	return commands
}

// key makes the whole name the hash tag, so that braces in it cannot choose a slot.
func (l *queueLayout) key(lock string) string { return l.keysPrefix + l.escaper.Replace(lock) + "}" }

// grant makes the server's clock the token, which no loss of data can set back.
// Local tokens rise a little slower than that clock, so the next grant's is
// higher even if the two machines' clocks run at slightly different rates.
func (l *queueLayout) grant(serverTime int64) driver.Grant {
	return driver.Grant{Token: serverTime, SpareTokens: math.MaxInt32 - 1, TokenPace: 1100 * time.Nanosecond}
}

// onWakeUp handles "<signal><ticket>\n<key>". The signal ! asks the owner to look
// at the ticket, and ? only whether it still knows it.
func (l *queueLayout) onWakeUp(_, payload string) {
	b := l.backend
	signalled, key, _ := strings.Cut(payload, "\n")
	text := strings.TrimLeft(signalled, "!?")
	parsed, ok := parseTicket(text)
	if !ok || parsed.owner != b.owner || !strings.HasPrefix(key, l.keysPrefix) {
		return
	}
	b.mu.Lock()
	t := b.tickets[parsed.id]
	b.mu.Unlock()
	switch {
	case t == nil:
		b.releaseStray(key, text)
	case signalled[0] == '!':
		t.request(verbClaim)
	}
}

// storedTicket is what ticket.text wrote.
type storedTicket struct {
	owner   string
	id      uint64
	mode    driver.Mode
	process driver.Process
}

func parseTicket(text string) (t storedTicket, ok bool) {
	fields := strings.SplitN(text, " ", 5)
	if len(fields) != 5 {
		return t, false
	}
	owner, number, _ := strings.Cut(fields[0], ":")
	id, badID := strconv.ParseUint(number, 10, 64)
	limit, badLimit := strconv.ParseInt(fields[1], 10, 32)
	pid, badPID := strconv.Atoi(fields[3])
	t = storedTicket{owner, id, driver.Mode(limit), driver.Process{Host: fields[4], PID: pid}}
	return t, badID == nil && badLimit == nil && badPID == nil
}
