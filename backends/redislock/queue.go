package redislock

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

//go:embed lone.lua
var loneLua string

//go:embed queue.lua
var queueLua string

var queueScript = sync.OnceValue(func() *script { return newScript(loneLua + queueLua) })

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
		lua:        queueScript(),
		escaper:    strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D"),
		keysPrefix: b.namespace + ":{",
	}
	// A plain channel reaches every node of a Cluster, so one is enough. Sharded
	// ones are lost in silence on a reconnect or a migration.
	l.wakeUps = newSubscriber(b, b.client, l.onWakeUp, func(string) { b.engine.Recheck() })
	l.wakeUps.listenTo(b.namespace + ":wake:" + b.owner.name)
	return l
}

func (l *queueLayout) start() { l.backend.running.Go(func() { l.wakeUps.run(l.backend.life) }) }

func (l *queueLayout) script() *script        { return l.lua }
func (l *queueLayout) name() string           { return "Redis" }
func (l *queueLayout) onAwaited(string, bool) {}
func (l *queueLayout) isDeaf() bool           { return l.wakeUps.deaf.Load() }
func (l *queueLayout) masterChanged()         { l.wakeUps.reconnect() }

func (l *queueLayout) canSpare() bool { return true }
func (l *queueLayout) expands() bool  { return true }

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

func (l *queueLayout) grant(serverTime int64) driver.Grant {
	return engine.GrantAt(serverTime)
}

// queue.lua publishes "<reason><ticket>\n<key>" to a ticket's owner, for one of two reasons.
const (
	// reasonChanged says that the ticket has been offered the lock, or broken.
	reasonChanged = "!"
	// reasonAwaited says that others wait for the ticket. If its owner has released
	// it, a failover has undone that, and it would block them for a whole lease.
	reasonAwaited = "?"
)

func (l *queueLayout) onWakeUp(_, payload string) {
	b := l.backend
	message, key, _ := strings.Cut(payload, "\n")
	text := strings.TrimLeft(message, reasonChanged+reasonAwaited)
	t, ok := parseTicket(text)
	switch {
	case !ok || t.owner.name != b.owner.name || !strings.HasPrefix(key, l.keysPrefix):
	case !b.engine.Has(t.id):
		b.topology.submit(op{key: key, ticket: text, verb: verbStray, asker: askerFunc(func(engine.Result) {})})
	case strings.HasPrefix(message, reasonChanged):
		b.engine.Wake(t.id)
	}
}
