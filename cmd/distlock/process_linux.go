package main

import "golang.org/x/sys/unix"

// ownProgram is right even if the file has been replaced, and gives the watchdog
// a process name that "killall distlock" does not match.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans has the command's orphans reaped here. In a container with no init
// they would stay in its process group for ever, as zombies.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
