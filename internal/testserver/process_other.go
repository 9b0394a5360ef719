//go:build !linux

package testserver

import "syscall"

// DieWithParent returns nil: only on Linux does a child end with its parent.
func DieWithParent() *syscall.SysProcAttr { return nil }

func signalledAtParentsEnd(syscall.Signal) *syscall.SysProcAttr { return &syscall.SysProcAttr{} }

// children returns none: only on Linux does Pause reach a server's children.
func children(int) []int { return nil }
