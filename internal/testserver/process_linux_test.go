package testserver_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

func TestServerDiesWithItsParent(t *testing.T) {
	server := testserver.NewRedis(t)
	if os.Getenv("TESTSERVER_CRASH") != "" {
		fmt.Print(server.Addr())
		os.Exit(3)
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "TESTSERVER_CRASH=1", "TMPDIR="+t.TempDir())
	addr, err := parent.Output()
	if parent.ProcessState.ExitCode() != 3 {
		t.Fatalf("%v: %s", err, addr)
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		listener, err := net.Listen("tcp", string(addr))
		if err == nil {
			_ = listener.Close()
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the server outlived its parent: %v", err)
		}
	}
}
