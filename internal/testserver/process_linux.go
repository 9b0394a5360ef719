package testserver

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// DieWithParent returns attributes that have the kernel kill a child process
// when its parent ends, even by a panic or a test's time-out.
func DieWithParent() *syscall.SysProcAttr { return signalledAtParentsEnd(syscall.SIGKILL) }

func signalledAtParentsEnd(signal syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: signal}
}

// children returns the processes that the main thread of pid has forked.
func children(pid int) []int {
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)) // it may have exited
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if child, err := strconv.Atoi(field); err == nil {
			pids = append(pids, child)
		}
	}
	return pids
}
