// Package program lets a test run an example as its users do, in a process of its own.
package program

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/distlock/distlock/internal/testserver"
)

const beMain = "DISTLOCK_TEST_BE_MAIN"

// TestMain runs the tests, or main in a process that Self started.
func TestMain(m *testing.M, main func()) {
	if os.Getenv(beMain) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// Self returns a command that runs the package under test.
func Self(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(os.Args[0], args...)
	// Under -race a process otherwise idles for a second before it exits.
	cmd.Env = append(os.Environ(), beMain+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Command returns a command that cannot outlive the test's process.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...) //nolint:gosec,noctx // a test's own program, ended by Serve or by itself
	cmd.SysProcAttr = testserver.DieWithParent()
	return cmd
}

// Serve starts a shop server on a free port, and returns its address. When the
// test ends, the server must stop cleanly on SIGTERM.
func Serve(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	cmd.Args, cmd.Stderr = append(cmd.Args, "-addr", "127.0.0.1:0"), t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait reports one that has already gone
		if err := cmd.Wait(); err != nil {
			t.Errorf("the server ended with %v", err)
		}
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	addr, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("the server said %q (%v)", line, err)
	}
	return addr
}
