package distlock_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

// candidateVariable has the store's URL in a process that is to be a candidate.
const candidateVariable = "DISTLOCK_TEST_CANDIDATE"

func TestAKilledLeaderIsReplacedWithinItsTTLAndASecond(t *testing.T) {
	if url := os.Getenv(candidateVariable); url != "" {
		leadUntilStdinCloses(t, url)
		return
	}
	t.Parallel()
	url := testserver.NewRedis(t).URL()
	locks := openRedisLocker(t, url)
	leader, leads := startCandidate(t, url)
	if !within(time.Minute, leads) {
		t.Fatal("nobody led")
	}
	_, succeeds := startCandidate(t, url)
	eventually.True(t, "the second process queues", func() bool {
		status, err := locks.Status(t.Context(), product)
		return err == nil && status.Waiting > 0
	})
	if within(3500*time.Millisecond, succeeds) {
		t.Fatal("a live leader was replaced")
	}
	wantErr(t, leader.Kill(), nil)
	killed := time.Now()
	if !within(4*time.Second, succeeds) {
		t.Fatal("the killed leader was not replaced within 4 s")
	}
	t.Logf("replaced after %v", time.Since(killed))
}

// within reports whether happened is closed within d. A Ticker drops the ticks that
// it is late for, so time in which the machine stalls does not count.
func within(d time.Duration, happened <-chan struct{}) bool {
	const tick = 10 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for range d / tick {
		select {
		case <-happened:
			return true
		case <-ticker.C:
		}
	}
	return false
}

func openRedisLocker(t *testing.T, url string) *distlock.Locker {
	t.Helper()
	store, err := redislock.Open(t.Context(), url)
	wantErr(t, err, nil)
	t.Cleanup(func() { wantErr(t, store.Close(), nil) })
	return newLocker(store)
}

// startCandidate runs this test again as a candidate, and closes leads when that does.
func startCandidate(t *testing.T, url string) (process *os.Process, leads <-chan struct{}) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), candidateVariable+"="+url)
	_, err := cmd.StdinPipe()
	wantErr(t, err, nil)
	out, err := cmd.StdoutPipe()
	wantErr(t, err, nil)
	wantErr(t, cmd.Start(), nil)
	t.Cleanup(func() { _ = cmd.Wait() })
	announced := make(chan struct{})
	go func() {
		if line, _ := bufio.NewReader(out).ReadString('\n'); line == "leading\n" {
			close(announced)
		}
	}()
	return cmd.Process, announced
}

func leadUntilStdinCloses(t *testing.T, url string) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	wantErr(t, openRedisLocker(t, url).Lead(ctx, product, func(ctx context.Context) error {
		fmt.Println("leading")
		<-ctx.Done()
		return nil
	}, distlock.TTL(3*time.Second)), context.Canceled)
}
