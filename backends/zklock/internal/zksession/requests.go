package zksession

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
)

const (
	// MaxPipelined is how many requests one Pipeline keeps in flight.
	MaxPipelined = 64
	// MaxMultiSize is the most bytes in a Multi: well under the 1 MB at which the
	// server drops the connection.
	MaxMultiSize = 256 << 10
	// AnyVersion makes a request whatever the node's version.
	AnyVersion = -1
)

// Pipeline calls request for 0 to n-1, several at a time and in no fixed order. A
// Conn's calls block, so it takes a goroutine to keep each request in flight.
func Pipeline(n int, request func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			request(i)
		}
	}
	var helpers sync.WaitGroup
	for range min(n, MaxPipelined) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// Ignore returns err, unless it is one of the harmless errors.
func Ignore(err error, harmless ...error) error {
	if IsAny(err, harmless...) {
		return nil
	}
	return err
}

// IsAny reports whether err matches one of the targets.
func IsAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// RejectedError is the error of a Multi that was not made because of one request.
type RejectedError struct {
	Index int
	Err   error
}

func (r *RejectedError) Error() string { return r.Err.Error() }
func (r *RejectedError) Unwrap() error { return r.Err }

// Multi blocks to make all the requests or none. After an error other than a
// RejectedError, they may have been made.
//
// The Conn cannot decode the result for a container, and reports ErrAPIError although
// the Multi was made. The results then stop short of the first container.
func (s *Session) Multi(requests ...any) ([]zk.MultiResponse, error) {
	results, err := s.Conn.Multi(requests...)
	if i := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 {
		return nil, &RejectedError{i, err}
	}
	if errors.Is(err, zk.ErrAPIError) && len(results) < len(requests) && createsContainer(requests[len(results)]) {
		return results, nil
	}
	return results, err
}

func createsContainer(request any) bool {
	create, ok := request.(*zk.CreateRequest)
	return ok && create.Flags == zk.FlagContainer
}

// Rehearse blocks to return the error that a Multi would get, and changes nothing:
// it adds a check that cannot pass.
func (s *Session) Rehearse(requests ...any) error {
	_, err := s.Multi(append(requests, &zk.CheckVersionRequest{Path: "/", Version: math.MaxInt32})...)
	if r, ok := errors.AsType[*RejectedError](err); ok && r.Index == len(requests) {
		return nil
	}
	return err
}

// WatchChildren blocks to list a node's children and watch them. If the node is
// missing, it watches for its creation.
func (s *Session) WatchChildren(path string) ([]string, error) {
	for {
		names, _, _, err := s.Conn.ChildrenW(path)
		if !errors.Is(err, zk.ErrNoNode) {
			return names, err
		}
		exists, _, _, err := s.Conn.ExistsW(path)
		if err != nil || !exists {
			return nil, err
		}
	}
}
