package zklock

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"

	"github.com/go-zookeeper/zk"
)

// makePath creates a persistent node and what is missing above it. It works
// upwards, so that it needs no right on any node above the first that exists.
func (s *session) makePath(node string, acl []zk.ACL) error {
	_, err := s.conn.Create(node, nil, zk.FlagPersistent, acl)
	if errors.Is(err, zk.ErrNoNode) {
		if err = s.makePath(path.Dir(node), s.acl); err == nil {
			_, err = s.conn.Create(node, nil, zk.FlagPersistent, acl)
		}
	}
	return ignore(err, zk.ErrNodeExists)
}

// probePath returns a path under the root that no node has.
func (s *session) probePath() string {
	return fmt.Sprintf("%s/%%probe-%016x", s.root, rand.Uint64())
}

// checkRights finds out whether we may make and delete nodes under the root, or
// else make the root. The server accepts any digest password, so only this shows
// a wrong one.
func (s *session) checkRights() error {
	node := s.probePath()
	err := s.rehearse(
		&zk.CreateRequest{Path: node, Acl: s.acl, Flags: zk.FlagEphemeral},
		&zk.DeleteRequest{Path: node, Version: -1})
	for errors.Is(err, zk.ErrNoNode) {
		node = path.Dir(node)
		err = ignore(s.rehearse(&zk.CreateRequest{Path: node, Acl: s.acl}), zk.ErrNodeExists)
	}
	if err != nil {
		return explain(fmt.Errorf("creating a node under %q: %w", path.Dir(node), err))
	}
	return nil
}

// rehearse returns the error that requests would get, and changes nothing: it
// ends their Multi with a check that cannot pass.
func (s *session) rehearse(requests ...any) error {
	results, err := s.conn.Multi(append(requests, &zk.CheckVersionRequest{Path: "/", Version: math.MaxInt32})...)
	if firstRejected(results) == len(requests) {
		return nil
	}
	return err
}
