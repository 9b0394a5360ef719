package testserver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock/internal/testserver/port"
	"github.com/distlock/distlock/internal/testserver/proxy"
)

const ensembleSize = 3

// Ensemble is three ZooKeeper servers. A follower gives up on a silent leader
// after 5 s; Config("syncLimit=N") makes that N ticks of 200 ms. A member's
// Restart returns before it has rejoined, which AwaitHealthy waits for.
type Ensemble struct {
	*site
	Nodes []*ZooKeeper
	links [ensembleSize][ensembleSize]*proxy.Proxy // by follower, then leader
}

// StartEnsemble starts the servers and waits until all three serve clients.
func StartEnsemble(opts ...Option) (*Ensemble, error) {
	return build(opts, func(s *site) (*Ensemble, error) {
		ports, err := s.reserve(2 * ensembleSize)
		if err != nil {
			return nil, err
		}
		e := &Ensemble{site: s}
		for range ensembleSize {
			if err := e.addNode(ports[:ensembleSize], ports[ensembleSize:]); err != nil {
				return nil, err
			}
		}
		var starts errgroup.Group
		for _, node := range e.Nodes {
			starts.Go(node.Restart)
		}
		if err := starts.Wait(); err != nil {
			return nil, err
		}
		return e, e.AwaitHealthy()
	})
}

// URL returns a zk:// or zks:// URL that lists every server, with no root path.
func (e *Ensemble) URL() string { return e.URLAt("") }

// URLAt is URL with a root path, such as "/shop".
func (e *Ensemble) URLAt(root string) string { return e.zkURL(e.Nodes, root) }

// Leader waits until a running server leads.
func (e *Ensemble) Leader() (leader *ZooKeeper, err error) {
	err = await("a leader", func() error {
		for _, node := range running(e.Nodes) {
			if mode, _ := node.Mode(); mode == "leader" {
				leader = node
				return nil
			}
		}
		return errors.New("no running server leads")
	})
	return leader, err
}

// Followers waits for a leader and returns the other running servers.
func (e *Ensemble) Followers() ([]*ZooKeeper, error) {
	leader, err := e.Leader()
	return slices.DeleteFunc(running(e.Nodes), func(node *ZooKeeper) bool { return node == leader }), err
}

// AwaitHealthy waits until every running server serves clients.
func (e *Ensemble) AwaitHealthy() error {
	return await("the ensemble to settle", func() error {
		for _, node := range running(e.Nodes) {
			if _, err := node.Mode(); err != nil {
				return err
			}
		}
		return nil
	})
}

// Link returns the proxy through which follower reaches leader. It is nil
// without the ProxiedQuorum option. Elections do not pass through it.
func (e *Ensemble) Link(follower, leader *ZooKeeper) *proxy.Proxy {
	return e.links[slices.Index(e.Nodes, follower)][slices.Index(e.Nodes, leader)]
}

func (e *Ensemble) addNode(quorum, election []*port.Port) error {
	self := len(e.Nodes)
	config := []string{"initLimit=50", "syncLimit=25"}
	for peer := range ensembleSize {
		addr := quorum[peer].Addr()
		if e.proxiedQuorum && peer != self {
			relay, err := e.startRelay(addr)
			if err != nil {
				return err
			}
			link, err := proxy.Start(relay)
			if err != nil {
				return err
			}
			e.onClose(link.Close)
			e.links[self][peer], addr = link, link.Addr()
		}
		config = append(config, fmt.Sprintf("server.%d=%s:%d", peer+1, addr, election[peer].Number))
	}
	node, err := e.newZooKeeper("quorum.QuorumPeerMain", config)
	if err != nil {
		return err
	}
	e.Nodes = append(e.Nodes, node)
	return os.WriteFile(filepath.Join(node.Process.dir, "myid"), fmt.Append(nil, self+1), 0o600)
}
