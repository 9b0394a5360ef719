package zklock

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/distlock/distlock/backends/zklock/internal/zksession"
)

// makeMissing makes the lasting node, if any, for lack of which a change failed.
func (s *session) makeMissing(failed change) error {
	switch failed {
	case createParent:
		return s.makePath(s.config.rootPath(), s.config.acl)
	case createRecordDir:
		return s.makeShared(s.config.recordRoot())
	default:
		return nil
	}
}

// makeShared makes nodes that have the root's ACL as well as ours, so that whoever can
// take locks can write records under them.
func (s *session) makeShared(nodes ...string) error {
	acl, _, err := s.server.Conn.GetACL(s.config.rootPath())
	if isMissing(err) { // the server has been wiped
		err = nil
	}
	for _, node := range nodes {
		if err == nil {
			err = s.makePath(node, slices.Concat(acl, s.config.acl))
		}
	}
	return err
}

// makePath creates a persistent node and what is missing above it. It works
// upwards, so that it needs no right on any node above the first that exists.
func (s *session) makePath(node string, acl []zk.ACL) error {
	create := func() error {
		_, err := s.server.Conn.Create(node, nil, zk.FlagPersistent, acl)
		return zksession.Ignore(err, zk.ErrNodeExists)
	}
	if err := create(); !isMissing(err) {
		return err
	}
	if err := s.makePath(path.Dir(node), s.config.acl); err != nil {
		return err
	}
	return create()
}

// probePath returns a path under the root that no node has.
func (s *session) probePath() string {
	return fmt.Sprintf("%s/%%probe-%016x", s.config.root, rand.Uint64())
}

// checkRights finds out whether we may make and delete nodes under the root, or
// else make the root. The server accepts any digest password, so only this shows
// a wrong one.
func (s *session) checkRights() error {
	node, acl := s.probePath(), s.config.acl
	err := s.server.Rehearse(
		&zk.CreateRequest{Path: node, Acl: acl, Flags: zk.FlagEphemeral},
		&zk.DeleteRequest{Path: node, Version: zksession.AnyVersion})
	for isMissing(err) {
		node = path.Dir(node)
		err = zksession.Ignore(s.server.Rehearse(&zk.CreateRequest{Path: node, Acl: acl}), zk.ErrNodeExists)
	}
	if err != nil {
		return explain(fmt.Errorf("creating a node under %q: %w", path.Dir(node), err))
	}
	return nil
}
