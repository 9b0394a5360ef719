// The main function of a worker that is built from an earlier release.
package main

import "github.com/distlock/distlock/backends"

func main() { workIfAssigned(backends.Open) }

func (*worker) newerCallers() []caller { return nil }
