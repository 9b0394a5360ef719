package zklock

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/go-zookeeper/zk"
)

// makeRoot creates what is missing of the root's path.
func (s *session) makeRoot() error {
	for i, c := range s.root + "/" {
		if c != '/' || i == 0 {
			continue
		}
		// To create a node that exists needs a permission that we may not have.
		exists, _, err := s.conn.Exists(s.root[:i])
		if err == nil && !exists {
			_, err = s.conn.Create(s.root[:i], nil, zk.FlagPersistent, s.acl)
		}
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return err
		}
	}
	return nil
}

// checkRoot makes and deletes a node under the root. The server accepts any digest
// password, so only this shows a wrong one.
func (s *session) checkRoot() error {
	err := s.makeRoot()
	if err == nil {
		probe := fmt.Sprintf("%s/probe-%016x", s.root, rand.Uint64())
		_, err = s.conn.Multi(
			&zk.CreateRequest{Path: probe, Acl: s.acl, Flags: zk.FlagEphemeral},
			&zk.DeleteRequest{Path: probe, Version: -1})
	}
	if err != nil {
		return explain(fmt.Errorf("creating a node under %q: %w", s.rootPath(), err))
	}
	return nil
}
