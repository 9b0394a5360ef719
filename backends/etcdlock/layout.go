package etcdlock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

const (
	// A token is the revision that made its ticket, then the ticket's place in that
	// batch, and then a count of the callers who have entered on it.
	maxBatch       = 256
	tokensPerGrant = 4096

	// brokenMark follows a ticket's key in the key that Break writes. Being a key of
	// its own, it is not overwritten by the ticket's owner.
	brokenMark = "!"
)

// layout names the keys. docs/etcd.md shows them.
type layout struct{ prefix string }

func (l layout) witness() string            { return l.prefix + "/%witness" }
func (l layout) owner(id string) string     { return l.prefix + "/%owners/" + id }
func (l layout) signals() string            { return l.prefix + "/%signals/" }
func (l layout) alive(id string) string     { return l.signals() + "alive/" + id }
func (l layout) lastBroken() string         { return l.signals() + "break" }
func (l layout) locks(start string) string  { return l.prefix + "/%locks/" + url.PathEscape(start) }
func (l layout) queue(lock string) string   { return l.locks(lock) + "/" }
func (l layout) records(lock string) string { return l.prefix + "/%once/" + url.PathEscape(lock) + "/" }

// note is the value of a ticket. That of a record has only the deadline.
type note struct {
	Host      string `json:"host,omitempty"`
	PID       int    `json:"pid,omitempty"`
	Limit     int32  `json:"limit,omitempty"`
	Place     int64  `json:"place,omitempty"`
	Since     int64  `json:"since_ms,omitempty"`
	Followers int32  `json:"followers,omitempty"`
	Caller    string `json:"caller,omitempty"`
	deadline
}

func (n *note) String() string {
	text, _ := json.Marshal(n) // numbers and strings cannot fail
	return string(text)
}

// entry is a ticket or a record, as it was read.
type entry struct {
	note
	key     string
	created int64
	timer   clientv3.LeaseID // only a kept ticket and a record have one
	broken  bool

	// Only inspect sets these.
	isKept      bool // no process is at work under it
	isOwnerless bool // its owner's keys have gone, so nobody will bury it
}

func (e *entry) token() int64 { return (e.created*maxBatch + e.Place) * tokensPerGrant }

// ownerOf returns the id of the session that a ticket's key belongs to.
func ownerOf(key string) string {
	id, _, _ := strings.Cut(path.Base(key), "-")
	return id
}

// parse takes keys in etcd's order, and returns entries in that of the queue.
func parse(kvs []*mvccpb.KeyValue) ([]entry, error) {
	entries := make([]entry, 0, len(kvs))
	for _, kv := range kvs {
		e := entry{key: string(kv.Key), created: kv.CreateRevision, timer: clientv3.LeaseID(kv.Lease)}
		if marked, isMark := strings.CutSuffix(e.key, brokenMark); isMark {
			if last := len(entries) - 1; last >= 0 && entries[last].key == marked {
				entries[last].broken = true
			}
			continue
		}
		if err := json.Unmarshal(kv.Value, &e.note); err != nil {
			return nil, fmt.Errorf("%w: the key %.300q is not distlock's: delete it, or choose another prefix", driver.ErrRefused, e.key)
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.token(), b.token()) })
	return entries, nil
}

// admitted returns how many of the first tickets hold the lock.
func admitted(queue []entry) int {
	return engine.Admitted(queue, func(e entry) int32 { return e.Limit })
}
