//go:build !linux

package testserver

import "syscall"

// DieWithParent returns nil: only on Linux does a child end with its parent.
func DieWithParent() *syscall.SysProcAttr { return nil }
