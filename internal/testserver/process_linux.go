package testserver

import "syscall"

// DieWithParent returns attributes that have the kernel kill a child process
// when its parent ends, even by a panic or a test's time-out.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
