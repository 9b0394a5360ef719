//go:build linux || darwin || freebsd

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/distlock/distlock"
)

// job is the command's process group. One goroutine tends it, and is the only one
// in the process that waits for children.
type job struct {
	held     context.Context
	group    int // also the pid of its leader, the command
	watchdog *watchdog
	terminal terminal

	ended       *endedError // set once the leader has gone
	interrupted bool        // a SIGINT was passed on

	grace    time.Duration
	stopping error // why the group is being killed
	kill     <-chan time.Time
}

// runJob runs a command, and returns when no process of its group is left.
func runJob(held context.Context, path string, argv []string, signals <-chan os.Signal, grace, lease time.Duration) error {
	j := &job{held: held, grace: grace, terminal: openTerminal()}
	var overdue <-chan time.Time
	if lease > 0 { // the lock goes at that very moment, with no warning
		j.grace = min(grace, lease/20)
		overdue = time.After(lease - 2*j.grace)
	}
	notices := make(chan os.Signal, 8)
	signal.Notify(notices, syscall.SIGCHLD, syscall.SIGWINCH)
	adoptOrphans()

	var err error
	// A pause may begin just before a loss, so it is borne no longer than a SIGTERM is.
	if j.watchdog, err = startWatchdog(j.grace); err != nil {
		return exitError{exitSystem, fmt.Errorf("cannot start the watchdog: %w", err)}
	}
	defer j.watchdog.dismiss()
	if j.group, err = j.watchdog.launch(path, argv, j.terminal.attributes()); err != nil {
		return exitError{exitSystem, fmt.Errorf("cannot start the command: %w", err)}
	}
	// Only now, or the command would inherit it. It lets us take the terminal back.
	signal.Ignore(syscall.SIGTTOU)

	for lost, beats := held.Done(), time.Tick(j.watchdog.beatInterval()); j.ended == nil || !errors.Is(j.signal(0), syscall.ESRCH); j.reap() {
		select {
		case sig := <-signals:
			j.forward(sig.(syscall.Signal))
		case sig := <-notices:
			if sig == syscall.SIGWINCH {
				_ = j.signal(syscall.SIGWINCH)
			}
		case <-beats:
			if j.mayRun() {
				j.watchdog.beat()
			}
		case <-lost:
			lost = nil
			j.stop(context.Cause(held))
		case <-overdue:
			j.stop(exitError{exitLost, fmt.Errorf("the command was stopped, since its --lease of %v was up", lease)})
		case <-j.kill:
			_ = j.signal(syscall.SIGKILL)
		}
	}
	if j.stopping != nil {
		return j.stopping
	}
	return *j.ended
}

func (j *job) signal(sig syscall.Signal) error { return syscall.Kill(-j.group, sig) }

// mayRun reads the clock, so it is right even just after distlock was paused.
func (j *job) mayRun() bool { return j.stopping == nil && distlock.Check(j.held) == nil }

// stop sends no SIGCONT: a group that is frozen must not run again.
func (j *job) stop(why error) {
	if j.stopping == nil {
		j.stopping, j.kill = why, time.After(j.grace)
		_ = j.signal(syscall.SIGTERM)
	}
}

func (j *job) forward(sig syscall.Signal) {
	j.interrupted = j.interrupted || sig == syscall.SIGINT
	if j.ended != nil && sig == syscall.SIGINT {
		sig = syscall.SIGTERM // what a shell leaves in the background ignores SIGINT
	}
	_ = j.signal(sig)
}

// reap takes in what has become of every child, adopted ones too.
func (j *job) reap() {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch exited := status.Exited() || status.Signaled(); {
		case pid <= 0:
			return
		case pid == j.watchdog.pid && exited:
			j.watchdog.pid = 0
			j.stop(exitError{exitSystem, errors.New("the command was stopped, since its watchdog died")})
		case pid != j.group:
		case exited:
			j.leaderEnded(status)
		default:
			j.leaderStopped(status.StopSignal())
		}
	}
}

func (j *job) leaderEnded(status syscall.WaitStatus) {
	ended := endedError{status: status.ExitStatus()}
	if status.Signaled() {
		ended = endedBy(status.Signal())
	}
	ended.byKeyboard = j.terminal.pass(j.group, syscall.Getpgrp()) && !j.interrupted
	j.ended = &ended
}

// leaderStopped does for the command what a shell's job control would have.
func (j *job) leaderStopped(sig syscall.Signal) {
	wantsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	owner := j.terminal.owner()
	switch {
	case owner == 0 || !j.mayRun():
	case wantsTerminal && (owner == syscall.Getpgrp() || owner == j.group):
		j.resume(true)
	case wantsTerminal, sig == syscall.SIGTSTP:
		j.suspend()
	case owner == j.group && !j.watchdog.mayHaveFrozen(): // some editors answer Ctrl-Z with SIGSTOP
		j.suspend()
	}
}

// suspend stops distlock along with the command, so that the shell regains the
// terminal. The lease is not renewed meanwhile.
func (j *job) suspend() {
	_ = j.signal(syscall.SIGSTOP) // some of the group may have ignored the first signal
	hadTerminal := j.terminal.pass(j.group, syscall.Getpgrp())
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(100 * time.Millisecond): // with no shell to resume us, the system discards SIGTSTP
	}
	j.resume(hadTerminal)
}

func (j *job) resume(withTerminal bool) {
	if !j.mayRun() {
		return
	}
	if withTerminal {
		j.terminal.pass(syscall.Getpgrp(), j.group)
	}
	_ = j.signal(syscall.SIGCONT)
}
