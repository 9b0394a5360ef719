//go:build interop

package interop_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/testserver"
)

// buildJava leaves Peer's classes in java/target, and its libraries in java/target/dependency.
func buildJava() error {
	if err := os.RemoveAll("java/target"); err != nil { // it may have jars of other versions
		return err
	}
	for _, args := range [][]string{
		{"mvn", "--batch-mode", "--quiet", "--file", "java/pom.xml", "dependency:copy-dependencies"},
		{"javac", "-proc:none", "-cp", classPath, "-d", "java/target", "java/Peer.java"},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", args[0], err, output)
		}
	}
	return nil
}

const classPath = "java/target" + string(os.PathListSeparator) + "java/target/dependency/*"

// peer is another process, driven line by line.
type peer struct {
	input io.Writer
	lines chan string
	kill  func()
}

func startPeer(t *testing.T, program string, args ...string) *peer {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr, cmd.Stderr = testserver.DieWithParent(), &stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	p := &peer{input: input, lines: make(chan string)}
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			p.lines <- lines.Text()
		}
	}()
	p.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		for line := range p.lines {
			t.Logf("%s also printed %q", program, line)
		}
		_ = cmd.Wait()
	})
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("%s's errors:\n%s", program, &stderr)
		}
	})
	return p
}

// startJava runs java/Peer.java, which describes the arguments and commands.
func startJava(t *testing.T, topology, addr string, lease time.Duration) *peer {
	t.Helper()
	java := startPeer(t, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", classPath,
		"Peer", topology, addr, milliseconds(lease))
	java.expect(t, "ready")
	return java
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (p *peer) send(t *testing.T, words ...string) {
	t.Helper()
	_, err := fmt.Fprintln(p.input, strings.Join(words, "\t"))
	must(t, err)
}

func (p *peer) read(t *testing.T) string {
	t.Helper()
	select {
	case line, ok := <-p.lines:
		if !ok {
			t.Fatal("the peer has exited")
		}
		return line
	case <-time.After(patience):
		p.kill() // its late answer would be taken for the next one
		t.Fatal("the peer did not answer")
		return ""
	}
}

func (p *peer) expect(t *testing.T, want string) {
	t.Helper()
	if got := p.read(t); got != want {
		t.Fatalf("the peer answered %q, want %q", got, want)
	}
}

// javaLock is one lock in a JVM.
type javaLock struct {
	*peer
	kind, name string
}

func (p *peer) lock(kind, name string) javaLock { return javaLock{p, kind, name} }

// try makes one attempt, and checks its result.
func (l javaLock) try(t *testing.T, want bool) {
	t.Helper()
	l.send(t, "lock", l.kind, l.name, "0")
	l.expect(t, strconv.FormatBool(want))
}

// startWaiting asks for the lock with a wait that no test outlasts.
func (l javaLock) startWaiting(t *testing.T) {
	t.Helper()
	l.send(t, "lock", l.kind, l.name, milliseconds(longLease))
}

func (l javaLock) awaitEntry(t *testing.T) {
	t.Helper()
	l.expect(t, "true")
}

// unlock fails if Java no longer holds the lock.
func (l javaLock) unlock(t *testing.T) {
	t.Helper()
	l.send(t, "unlock", l.kind, l.name)
	l.expect(t, "done")
}
