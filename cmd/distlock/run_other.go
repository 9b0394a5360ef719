//go:build !linux && !darwin && !freebsd

package main

import (
	"context"
	"fmt"
	"runtime"
)

func (plan) run(context.Context, connector) error {
	return fmt.Errorf("run needs Linux, macOS or FreeBSD: on %s it could not stop the command if the lock were lost (status, list and break do work)", runtime.GOOS)
}

func runIfHelper() {}

func interruptSelf(bool) {}
