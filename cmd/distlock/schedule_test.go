//go:build linux || darwin || freebsd

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/distlock/distlock/internal/testserver"
)

func TestThreeInstancesCompleteEachTickOnce(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	u := user{t, server.URL(), server.Addr()}.with("ttl=4s")
	log := filepath.Join(t.TempDir(), "log")
	args := func(tick int) string { return fmt.Sprint("--once 1h --wait 1m report ", tick) }
	start := func(tick, instances int) (runs []*process) {
		for range instances {
			runs = append(runs, u.script(args(tick), fmt.Sprintf("echo %d >>%s", tick, log)))
		}
		return runs
	}
	await := func(runs []*process) {
		for _, run := range runs {
			run.ends(0, "")
		}
	}

	await(start(1, 2))
	await(start(1, 1)) // its clock is behind

	doomed := u.hold(args(2))
	others := start(2, 2)
	u.await("both wait", func() bool { return u.status("report", "2").Waiting == 2 })
	doomed.send(syscall.SIGKILL)
	await(others)

	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	await(start(3, 3))

	if got := string(must(os.ReadFile(log))); got != "1\n2\n3\n" {
		t.Errorf("the ticks that were completed are %q", got)
	}
}
