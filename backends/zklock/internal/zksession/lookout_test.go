package zksession

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/eventually"
)

// unconnected returns a session that is Up and has no loops, so only the test moves it.
func unconnected(hosts ...string) *Session {
	s := &Session{
		config:     Config{Hosts: hosts, TLS: func() *tls.Config { return nil }},
		owner:      idleOwner{},
		started:    make(chan struct{}),
		mu:         new(sync.Mutex),
		state:      Up,
		negotiated: time.Hour,
		silence:    time.NewTimer(time.Hour),
	}
	s.markHeard()
	return s
}

func TestLeaderThatIsBehindEndsOnlyASessionWithNoHeartbeat(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]error{"overloaded": nil, "wiped": ErrForgotten} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			defer leader.Close()
			s := unconnected(leader.Addr().String())
			s.zxid.Store(0x100000009)
			go func() {
				for conn, err := leader.Accept(); err == nil; conn, err = leader.Accept() {
					_, _ = io.CopyN(io.Discard, conn, int64(len("srvr")))
					if want == nil {
						s.locked(s.markHeard)
					}
					_, _ = io.WriteString(conn, "Zxid: 0x100000005\nMode: leader\n")
					_ = conn.Close()
				}
			}()
			// On a busy machine a report can time out, which gives no verdict.
			eventually.True(t, "the verdict is right", func() (right bool) {
				s.checkData(t.Context())
				s.locked(func() { right = errors.Is(s.Err(), want) })
				return right
			})
		})
	}
}

func TestExpiryAfterASuspensionIsNoLossOfData(t *testing.T) {
	for suspension, want := range map[time.Duration]error{0: ErrForgotten, 2 * time.Hour: errExpired} {
		s := unconnected()
		s.heardWall = s.heardWall.Add(-suspension)
		s.expired()
		if !errors.Is(s.Err(), want) {
			t.Errorf("after %v it ended with %v", suspension, s.Err())
		}
	}
}
