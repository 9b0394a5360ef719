//go:build linux || darwin || freebsd

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// A distlock that is killed or paused cannot stop its command, so a watchdog does:
// a copy of this program, in a session of its own, that reads a pipe.
//
//	a number     is the process group to watch
//	a blank line says that distlock runs and holds its lock
//	silence      freezes the group until the next line
//	the end      kills it
//
// The number comes from a launcher, which then turns into the command. There is
// thus no moment at which the command runs and the watchdog does not know of it.
const (
	// These are argv[0]. They do not match a "pkill distlock".
	watchdogName = "lock-watchdog"
	launcherName = "lock-launcher"
)

// runIfHelper does not return if this process is a watchdog or a launcher.
func runIfHelper() {
	switch os.Args[0] {
	case watchdogName:
		maxSilence, _ := time.ParseDuration(os.Args[1])
		watch(maxSilence)
		os.Exit(0)
	case launcherName:
		exit(becomeCommand(os.Args[1], os.Args[2], os.Args[3:]))
	}
}

func watch(maxSilence time.Duration) {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // a service manager signals every process
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- input.Text()
		}
	}()
	group, frozen := 0, false
	send := func(sig syscall.Signal) {
		if group > 1 {
			_ = syscall.Kill(-group, sig)
		}
	}
	for {
		select {
		case line, open := <-lines:
			switch {
			case !open:
				send(syscall.SIGKILL)
				return
			case line != "":
				group, _ = strconv.Atoi(line)
			case frozen:
				frozen = false
				send(syscall.SIGCONT)
			}
		case <-time.After(maxSilence):
			frozen = true
			send(syscall.SIGSTOP)
		}
	}
}

func becomeCommand(pipe, path string, argv []string) error {
	fd, _ := strconv.Atoi(pipe)
	syscall.CloseOnExec(fd)
	if _, err := syscall.Write(fd, fmt.Appendln(nil, os.Getpid())); err != nil {
		return exitError{exitSystem, fmt.Errorf("cannot reach the watchdog: %w", err)}
	}
	return cannotRun(fmt.Errorf("%q: %w", path, syscall.Exec(path, argv, os.Environ())))
}

// watchdog is distlock's end of the pipe.
type watchdog struct {
	program            string
	pid                int // 0 once it has been reaped
	pipe               *os.File
	maxSilence         time.Duration
	lastBeat, lastLate time.Time
}

func startWatchdog(maxSilence time.Duration) (*watchdog, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	input, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	pid, err := syscall.ForkExec(program, []string{watchdogName, maxSilence.String()}, &syscall.ProcAttr{
		Files: []uintptr{input.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	return &watchdog{program: program, pid: pid, pipe: pipe, maxSilence: maxSilence, lastBeat: time.Now()}, err
}

// launch starts a command under w's watch.
func (w *watchdog) launch(path string, argv []string, attributes *syscall.SysProcAttr) (pid int, err error) {
	// A duplicate is inherited under its own number, so that it takes the place of
	// no descriptor that the user meant for the command.
	fd, err := syscall.Dup(int(w.pipe.Fd()))
	if err != nil {
		return 0, err
	}
	defer syscall.Close(fd)
	return syscall.ForkExec(w.program, append([]string{launcherName, strconv.Itoa(fd), path}, argv...), &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2},
		Sys:   attributes,
	})
}

func (w *watchdog) beat() {
	if w.isLate() {
		w.lastLate = time.Now()
	}
	w.lastBeat = time.Now()
	_, _ = w.pipe.WriteString("\n") // its death is seen when it is reaped
}

func (w *watchdog) beatInterval() time.Duration { return w.maxSilence / 5 }

func (w *watchdog) isLate() bool { return time.Since(w.lastBeat) > w.maxSilence-w.beatInterval() }

// mayHaveFrozen reports whether a SIGSTOP just now could have been the watchdog's.
func (w *watchdog) mayHaveFrozen() bool { return w.isLate() || time.Since(w.lastLate) < w.maxSilence }

// dismiss ends the watchdog before the pipe, since the group's id is free for reuse.
func (w *watchdog) dismiss() {
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		_, _ = syscall.Wait4(w.pid, nil, 0, nil)
	}
	_ = w.pipe.Close()
}
