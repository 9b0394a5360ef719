//go:build darwin || freebsd

package main

import "os"

func ownProgram() (string, error) { return os.Executable() }

// adoptOrphans has nothing to do: init always reaps them here.
func adoptOrphans() {}
