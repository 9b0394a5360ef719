package zklock

import (
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

var (
	errDeleted     = fmt.Errorf("its node was deleted: %w", driver.ErrGone)
	errInspectOnly = fmt.Errorf("%w: the Backend was opened with InspectOnly", driver.ErrRefused)
	errRecovery    = errors.New("ZooKeeper lost its data or was replaced, and grants wait for the old leases to end")
	// errOverflow is not a refusal: while every new ticket fails, the queue empties.
	errOverflow    = errors.New("the lock's node has run out of sequence numbers, which start again once it is empty and deleted")
	errTokensSpent = fmt.Errorf("%w: the ensemble has had too many leaders for its zxids to fit a token", driver.ErrRefused)
)

func isMissing(err error) bool { return errors.Is(err, zk.ErrNoNode) }

func ignoreMissing(err error) error { return zksession.Ignore(err, zk.ErrNoNode) }

// isRefusal reports whether to try again would be of no use.
func isRefusal(err error) bool {
	return zksession.IsAny(err, zk.ErrNoAuth, zk.ErrInvalidACL, zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments)
}

// explain marks a refusal as such, and names its likely cause.
func explain(err error) error {
	switch {
	case errors.Is(err, zk.ErrNoAuth):
		return fmt.Errorf("%w: the user name or password is wrong, or the node's ACL denies it: %w", driver.ErrRefused, err)
	case isRefusal(err):
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}

// foreignChildError says why nobody can wait behind a child that is not a mutex's.
func foreignChildError(parent string, c child) error {
	switch c.kind {
	case overflowChild:
		return errOverflow
	case readWriteChild:
		// It may be waiting for our node, so to wait for it could be a deadlock.
		return fmt.Errorf("%w: %q is in use by Curator's InterProcessReadWriteLock, and only InterProcessMutex can share a path", driver.ErrRefused, parent)
	default:
	}
	if isSemaphoreChild(c.name) {
		return fmt.Errorf("%w: %q is in use by a Curator semaphore, and only InterProcessMutex can share a path", driver.ErrRefused, parent)
	}
	return fmt.Errorf("%w: %q has the child %q, which is not a lock's node", driver.ErrRefused, parent, c.name)
}
