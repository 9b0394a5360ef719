package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// screen is the user's side of a pseudo-terminal.
type screen struct {
	user
	pty    *os.File
	unread string
}

func (u user) onTerminal(argv ...string) *screen {
	fd := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	s := &screen{user: u, pty: os.NewFile(uintptr(fd), "pty")}
	_ = s.pty.SetDeadline(time.Now().Add(timeout))
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	tty := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer tty.Close()
	cmd := u.command(argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
	cmd.Env = append(cmd.Env, "PS1=prompt>", "TERM=dumb", "HISTFILE=")
	if err := cmd.Start(); err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() {
		_ = s.pty.Close()
		_ = cmd.Wait()
	})
	return s
}

func (u user) atPrompt() *screen { return u.onTerminal("bash", "--norc", "-i").see("prompt>") }

func (s *screen) press(keys string) *screen {
	must(s.pty.WriteString(keys))
	return s
}

func (s *screen) see(text string) *screen {
	s.Helper()
	for buffer := make([]byte, 4096); !strings.Contains(s.unread, text); {
		n, err := s.pty.Read(buffer)
		if s.unread += string(buffer[:n]); err != nil {
			s.Fatalf("%q did not appear: %v\n%s", text, err, s.unread)
		}
	}
	_, s.unread, _ = strings.Cut(s.unread, text)
	return s
}

// ask prints what its own text, which the terminal echoes, does not contain.
const (
	ask          = `sh -c 'echo na""me?; read a </dev/tty; echo hello $a'`
	ctrlC, ctrlZ = "\x03", "\x1a"
)

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	redisUser(t).each(map[string]func(user){
		"TheCommandReadsItAndAScriptGetsItBack": func(u user) {
			u.onTerminal("sh", "-c", "distlock run read -- "+ask+"; read b; echo bye $b").
				see("name?").press("ann\n").see("hello ann").press("bob\n").see("bye bob")
		},
		"ACommandInAPipelineGetsItOnDemand": func(u user) {
			u.atPrompt().press("distlock run pipe -- " + ask + " | tr h H\n").see("| tr h H").see("\n").
				press("ann\n").see("Hello ann").see("prompt>")
		},
		"APagerKeepsIt": func(u user) {
			u.atPrompt().press(`distlock run pager -- yes | sh -c 'read y; echo pa""ger; read a </dev/tty; echo got $a'` + "\n").
				see("\npager").press("q\n").see("got q").see("prompt>")
		},
		"CtrlCEndsTheCommandAndItsScriptAndFreesTheLock": func(u user) {
			s := u.atPrompt().press(`bash -c 'for i in 1 2; do distlock run loop -- sh -c "echo rea""dy; exec cat"; done'` + "\n").see("ready")
			s.press("hi\n").see("hi").see("hi").press(ctrlC).see("prompt>").press("echo status $?\n").see("status 130")
			u.expect(0, "free", "status", "loop")
		},
		"CtrlZSuspendsAndFgResumes": func(u user) {
			u.atPrompt().press("distlock run suspend -- " + ask + "\n").see("name?").press(ctrlZ).see("Stopped").see("prompt>").
				press("fg\n").see("distlock run").press("ann\n").see("hello ann").see("prompt>")
		},
		"ACommandThatStopsItselfIsSuspended": func(u user) {
			u.atPrompt().press(`distlock run editor -- sh -c 'sleep 0.7; kill -STOP 0; echo ba""ck'` + "\n").see("Stopped").see("prompt>").
				press("fg\n").see("\nback")
		},
		"CtrlZWithNoShellToResumeDoesNothing": func(u user) {
			u.onTerminal("sh", "-c", "exec distlock run alone -- "+ask).see("name?").press(ctrlZ).press("ann\n").see("hello ann")
		},
		"ASuspendedCommandThatLostItsLockIsNotResumed": func(u user) {
			s := u.with("ttl=3s").atPrompt().press("distlock run lapsed -- " + ask + "\n").see("name?").press(ctrlZ).see("prompt>")
			u.script("--wait forever lapsed", "true").ends(0, "")
			s.press("fg; echo status $?\n").see("status 70")
		},
	})
}
