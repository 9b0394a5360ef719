package redislock

import (
	"strings"
	"testing"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

func FuzzURLNeverShowsItsPassword(f *testing.F) {
	f.Add("redis", "", "host:1/0?ttl=1s&pool_size=2")
	f.Add("rediss+sentinel", "/", "a,b/1?master_name=m&sentinel_password=x")
	f.Add("redis+cluster", "?ttl=", "[::1]:2,b?replicas=1")
	f.Add("unix", "%", "/run/redis.sock?db=2")
	f.Fuzz(func(t *testing.T, scheme, odd, rest string) {
		const secret = "s3cr3t"
		if text := strings.ToLower(scheme + rest); strings.Contains(text, secret) || strings.Contains(text+odd, "tls_") {
			return // tls_ parameters would have it read files
		}
		parsed, err := parseURL(scheme+"://user:"+secret+odd+secret+"@"+rest, nil)
		if err != nil && strings.Contains(err.Error(), secret) || err == nil && (len(parsed.addrs) == 0 || strings.Contains(strings.Join(parsed.addrs, ""), secret)) {
			t.Errorf("got addresses %q and error %v", parsed.addrs, err)
		}
	})
}

func FuzzStoredTicketsReadBack(f *testing.F) {
	f.Add(uint64(1), int32(1), "web-1", "+ABC:1 1 30000 7 host")
	f.Fuzz(func(t *testing.T, id uint64, limit int32, host, foreign string) {
		want := storedTicket{owner{"OWNER", driver.Process{Host: host, PID: 7}}, engine.TicketID(id), driver.Mode(limit)}
		text := want.owner.ticketText(engine.Ticket{ID: want.id, Limit: limit, Lease: defaultTTL})
		if got, ok := parseTicket(text); !ok || got != want {
			t.Errorf("%q was read as %+v", text, got)
		}
		if entries := describeSet(map[string]float64{foreign: 2e12}, 1e12); len(entries) > 0 && entries[0].Granted {
			t.Errorf("%q, which has no token, counts as a holder", foreign)
		}
	})
}
