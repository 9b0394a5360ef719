package fence_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/redislock"
	"github.com/distlock/distlock/internal/testserver"
)

// leaderVariable has a leaderPlan in the process that is to be paused.
const leaderVariable = "DISTLOCK_TEST_LEADER"

type leaderPlan struct {
	Database source
	Store    string
}

func aPausedLeaderCommitsNothing(t *testing.T, d database) {
	store := testserver.NewRedis(t).URL()
	plan, err := json.Marshal(leaderPlan{d.source, store})
	want(t, err, nil)
	old := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestLeaderProcess$")
	old.Env = append(os.Environ(), leaderVariable+"="+string(plan))
	stdin, err := old.StdinPipe()
	want(t, err, nil)
	stdout, err := old.StdoutPipe()
	want(t, err, nil)
	want(t, old.Start(), nil)
	t.Cleanup(func() { _ = old.Wait() })
	output := bufio.NewReader(stdout)
	if line, _ := output.ReadString('\n'); line != "in a transaction\n" {
		t.Fatalf("the first leader said %q", line)
	}

	want(t, old.Process.Signal(syscall.SIGSTOP), nil)
	want(t, openLocker(t, store).Lead(t.Context(), stock.Key(1), func(ctx context.Context) error {
		want(t, old.Process.Signal(syscall.SIGCONT), nil)
		want(t, stdin.Close(), nil)
		return d.write(ctx, "next")
	}), nil)

	rest, _ := io.ReadAll(output)
	if err := old.Wait(); err != nil {
		t.Errorf("the first leader ended with %v: %s", err, rest)
	}
	d.wantJournal("next")
}

// TestLeaderProcess is the leader that is paused. It ignores the end of its context,
// and tries to commit when its input is closed.
func TestLeaderProcess(t *testing.T) {
	encoded := os.Getenv(leaderVariable)
	if encoded == "" {
		t.Skip("it runs as a child of TestOnRealDatabases")
	}
	var plan leaderPlan
	want(t, json.Unmarshal([]byte(encoded), &plan), nil)
	db, err := sql.Open(plan.Database.Driver, plan.Database.DSN)
	want(t, err, nil)
	defer db.Close()
	d := database{plan.Database, db, t}

	ctx, resign := context.WithCancel(t.Context())
	defer resign()
	want(t, openLocker(t, plan.Store).Lead(ctx, stock.Key(1), func(leading context.Context) error {
		heedless, began := context.WithoutCancel(leading), false
		err := d.Dialect.Tx(heedless, db, func(tx *sql.Tx) error {
			began = true
			want(t, record(tx, "begun before the pause"), nil)
			fmt.Println("in a transaction")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		})
		if !began { // a busy machine can cost it a term
			return err
		}
		want(t, err, distlock.ErrLost)
		want(t, d.write(heedless, "begun after the pause"), distlock.ErrLost)
		resign()
		return nil
	}, distlock.TTL(2*time.Second)), context.Canceled)
}

func openLocker(t *testing.T, url string) *distlock.Locker {
	t.Helper()
	store, err := redislock.Open(t.Context(), url)
	want(t, err, nil)
	t.Cleanup(func() { want(t, store.Close(), nil) })
	return distlock.New(store)
}
