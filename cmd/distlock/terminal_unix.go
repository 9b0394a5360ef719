//go:build linux || darwin || freebsd

package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// terminal is a descriptor of the controlling terminal, or -1. Only the process
// group that owns a terminal may read it, and the command has a group of its own.
type terminal int

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1
	}
	return terminal(fd)
}

// owner returns the foreground process group, or 0 if t is not our terminal.
func (t terminal) owner() int {
	group, err := unix.IoctlGetInt(int(t), unix.TIOCGPGRP)
	if err != nil {
		return 0
	}
	return group
}

// attributes start a command in a new group. It owns the terminal at once if it
// looks interactive. In a pipeline, where a pager may need the terminal more, it
// gets it only when it stops for want of it.
func (t terminal) attributes() *syscall.SysProcAttr {
	ours := syscall.Getpgrp()
	interactive := t.owner() == ours && terminal(syscall.Stdin).owner() == ours && terminal(syscall.Stdout).owner() == ours
	return &syscall.SysProcAttr{Setpgid: true, Foreground: interactive, Ctty: int(t)}
}

// pass gives t from one group to another, and reports whether the first had it.
func (t terminal) pass(from, to int) bool {
	return t.owner() == from && unix.IoctlSetPointerInt(int(t), unix.TIOCSPGRP, to) == nil
}
