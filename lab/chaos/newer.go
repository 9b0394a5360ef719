package main

// newerCallers use what not every release has. A worker that is built from an older
// release has the ones in testdata/release_main.go instead.
func (w *worker) newerCallers() []caller { return append(w.batchCallers(), onceCallers()...) }
