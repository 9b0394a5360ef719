package testserver

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distlock/distlock/internal/testserver/port"
)

const debianJars = "/usr/share/java/"

// ZooKeeper is one ZooKeeper server. It keeps its data across a restart, grants
// sessions of 1 to 30 s, and reaps empty containers every 100 ms. Close on a
// member of an Ensemble closes all of that.
type ZooKeeper struct {
	*Process
	*site
	plain, secure *port.Port
}

// StartZooKeeper starts a server that stands alone.
func StartZooKeeper(opts ...Option) (*ZooKeeper, error) {
	return build(opts, func(s *site) (*ZooKeeper, error) {
		z, err := s.newZooKeeper("ZooKeeperServerMain", nil)
		if err != nil {
			return nil, err
		}
		z.answers = func() error {
			if _, err := z.Mode(); err != nil {
				return err
			}
			// The TLS port is opened after the plain one has begun to serve.
			conn, err := net.DialTimeout("tcp", z.Addr(), time.Second)
			if err != nil {
				return err
			}
			return conn.Close()
		}
		return z, z.Restart()
	})
}

// Addr returns the host:port for clients, which with the TLS option is secure.
func (z *ZooKeeper) Addr() string {
	if z.tls {
		return z.secure.Addr()
	}
	return z.PlainAddr()
}

// PlainAddr returns a host:port that never asks for TLS.
func (z *ZooKeeper) PlainAddr() string { return z.plain.Addr() }

// URL returns a zk:// or zks:// URL for this server alone, with no root path.
func (z *ZooKeeper) URL() string { return z.URLAt("") }

// URLAt is URL with a root path, such as "/shop".
func (z *ZooKeeper) URLAt(root string) string { return z.zkURL([]*ZooKeeper{z}, root) }

// Command returns the answer to a four-letter word, such as "wchp".
func (z *ZooKeeper) Command(word string) (string, error) {
	conn, err := net.DialTimeout("tcp", z.PlainAddr(), time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	// A server that is still starting may accept a connection and forget it.
	if err := conn.SetDeadline(time.Now().Add(3 * time.Second)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// Mode returns "standalone", "leader" or "follower", or an error if the server
// is not serving clients.
func (z *ZooKeeper) Mode() (string, error) { return z.field("srvr", ": ", "Mode") }

// NodeCount returns the number of znodes, the server's own included.
func (z *ZooKeeper) NodeCount() (int, error) { return z.metric("zk_znode_count") }

// WatchCount returns the number of watches set on this server.
func (z *ZooKeeper) WatchCount() (int, error) { return z.metric("zk_watch_count") }

// Wipe kills the server and deletes its data. Restart then starts it empty.
func (z *ZooKeeper) Wipe() error {
	z.Kill()
	return os.RemoveAll(filepath.Join(z.Process.dir, "version-2"))
}

func (z *ZooKeeper) metric(name string) (int, error) {
	value, err := z.field("mntr", "\t", name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(value)
}

func (z *ZooKeeper) field(word, separator, name string) (string, error) {
	answer, err := z.Command(word)
	value, ok := fields(answer, separator)[name]
	if err == nil && !ok {
		err = fmt.Errorf("%s answers %s with %.100q", z.Addr(), word, answer)
	}
	return value, err
}

func (s *site) zkURL(servers []*ZooKeeper, root string) string {
	u := s.url("zk", "", addrs(servers), url.Values{})
	u.Path = root
	return u.String()
}

// newZooKeeper prepares a server without starting it.
func (s *site) newZooKeeper(mainClass string, quorum []string) (*ZooKeeper, error) {
	command, err := s.java()
	if err != nil {
		return nil, err
	}
	ports, err := s.reserve(2)
	if err != nil {
		return nil, err
	}
	z := &ZooKeeper{site: s, plain: ports[0], secure: ports[1]}
	config := []string{
		"dataDir=./.",
		"clientPortAddress=127.0.0.1",
		fmt.Sprint("clientPort=", z.plain.Number),
		"tickTime=200",
		"minSessionTimeout=1000",
		"maxSessionTimeout=30000",
		"maxClientCnxns=0",
		"admin.enableServer=false",
		"4lw.commands.whitelist=*",
	}
	if !s.production {
		config = append(config, "forceSync=no", "preAllocSize=1024")
	}
	if s.tls {
		config = append(config,
			"secureClientPortAddress=127.0.0.1",
			fmt.Sprint("secureClientPort=", z.secure.Number),
			"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
			"ssl.keyStore.location="+s.certs.bundleFile,
			"ssl.trustStore.location="+s.certs.CAFile,
		)
	}
	command = append(command, "org.apache.zookeeper.server."+mainClass, "./zoo.cfg")
	z.Process, err = s.newProcess("zoo.cfg", slices.Concat(config, quorum, s.config), command, func() error {
		_, err := z.Command("ruok")
		return err
	})
	return z, err
}

// java returns the command line up to the main class.
func (s *site) java() ([]string, error) {
	classpath := os.Getenv("DISTLOCK_ZK_CLASSPATH")
	if classpath == "" {
		if _, err := os.Stat(debianJars + "zookeeper.jar"); err != nil {
			return nil, fmt.Errorf("zookeeper is %w", ErrNotInstalled)
		}
		jars := []string{"zookeeper", "slf4j-simple", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"}
		classpath = debianJars + strings.Join(jars, ".jar:"+debianJars) + ".jar"
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return nil, fmt.Errorf("java, which ZooKeeper needs, is %w", ErrNotInstalled)
	}
	command := []string{
		java, "-cp", classpath,
		"-XX:-UsePerfData", // a killed JVM would leave that file behind
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-Dzookeeper.jmx.log4j.disable=true",
	}
	if !s.production {
		command = append(command, "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
			"-Dznode.container.checkIntervalMs=100", "-Dznode.container.maxPerMinute=60000000")
	}
	return command, nil
}
