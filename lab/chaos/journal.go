package main

import "sync/atomic"

// journal is one worker's records, in a file that it and the harness both map.
type journal struct {
	used    atomic.Int64
	served  [lockCount]atomic.Int64 // the latest moment at which it held each lock
	records [1 << 26]record
}

// reserve returns n blank records, for the caller alone to fill in.
func (j *journal) reserve(n int) []record {
	end := j.used.Add(int64(n))
	return j.records[end-int64(n) : end]
}

func (j *journal) written() []record { return j.records[:j.used.Load()] }

func (j *journal) servedSince(lock lockID, t moment) bool { return moment(j.served[lock].Load()) > t }
