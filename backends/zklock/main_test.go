package zklock

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/zklock/internal/zksession"
	"github.com/distlock/distlock/internal/testserver"
)

// patience bounds the wait for something that must happen.
const patience = 30 * time.Second

var shared struct {
	sync.Once
	server *testserver.ZooKeeper
	err    error
	roots  atomic.Int64
}

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(closingServer{m})
}

type closingServer struct{ *testing.M }

func (m closingServer) Run() int {
	code := m.M.Run()
	if shared.server != nil {
		shared.server.Close()
	}
	return code
}

// site is a root node of one test's own.
type site struct {
	t      testing.TB
	server *testserver.ZooKeeper
	root   string
}

func newSite(t testing.TB) site {
	t.Helper()
	shared.Do(func() { shared.server, shared.err = testserver.StartZooKeeper() })
	if errors.Is(shared.err, testserver.ErrNotInstalled) && os.Getenv("DISTLOCK_REQUIRE_SERVERS") == "" {
		t.Skip(shared.err)
	}
	must(t, shared.err)
	return site{t, shared.server, fmt.Sprint("/test", shared.roots.Add(1))}
}

func (s site) url(params ...string) string {
	return testserver.WithParams(s.server.URLAt(s.root), params...)
}

func (s site) open(opts ...Option) *Backend {
	s.t.Helper()
	return open(s.t, s.url("ttl=30s"), opts...)
}

func open(t testing.TB, url string, opts ...Option) *Backend {
	t.Helper()
	b, err := Open(t.Context(), url, append([]Option{Logger(slog.New(slog.DiscardHandler))}, opts...)...)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// client returns a plain ZooKeeper client: an operator, or another program.
func (s site) client() *zk.Conn {
	s.t.Helper()
	conn, _, err := zk.Connect([]string{s.server.PlainAddr()}, patience, zk.WithLogger(slog.NewLogLogger(slog.DiscardHandler, 0)))
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	return conn
}

// plant makes a node as another program would, and returns its path.
func (s site) plant(conn *zk.Conn, lock, name string, flags int32) string {
	s.t.Helper()
	parent, acl := s.root+"/"+lock, zk.WorldACL(zk.PermAll)
	s.makeNodes(conn, s.root, parent)
	path, err := conn.Create(parent+"/"+name, []byte("10.0.0.1"), flags, acl)
	must(s.t, err)
	return path
}

// makeNodes makes persistent nodes that anyone may change, unless they exist.
func (s site) makeNodes(conn *zk.Conn, paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		_, err := conn.Create(path, nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
		must(s.t, zksession.Ignore(err, zk.ErrNodeExists))
	}
}

func children(t testing.TB, conn *zk.Conn, path string) []child {
	t.Helper()
	found, err := listChildren(conn, path)
	must(t, err)
	return found
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func receive[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("never came: " + what)
		panic("unreachable")
	}
}

// probe is a ticket whose answers a test awaits one by one.
type probe struct {
	driver.Ticket
	t       testing.TB
	backend *Backend
	answers chan answer
}

type answer struct {
	kind  string
	grant driver.Grant
	err   error
}

func newProbe(t testing.TB, b *Backend, lock string, limit int32) *probe {
	p := &probe{t: t, backend: b, answers: make(chan answer, 8)}
	p.Lock, p.Limit, p.Listener = lock, limit, p
	return p
}

func claim(t testing.TB, b *Backend, lock string, limit int32) *probe {
	p := newProbe(t, b, lock, limit)
	b.Claim(&p.Ticket)
	return p
}

func hold(t testing.TB, b *Backend, lock string, limit int32) *probe {
	t.Helper()
	p := claim(t, b, lock, limit)
	p.expect("granted")
	return p
}

func wait(t testing.TB, b *Backend, lock string, limit int32) *probe {
	t.Helper()
	p := claim(t, b, lock, limit)
	p.expect("waiting")
	return p
}

func (p *probe) Waiting()               { p.answers <- answer{kind: "waiting"} }
func (p *probe) Granted(g driver.Grant) { p.answers <- answer{kind: "granted", grant: g} }
func (p *probe) Failed(err error)       { p.answers <- answer{kind: "failed", err: err} }
func (p *probe) Lost(err error)         { p.answers <- answer{kind: "lost", err: err} }
func (p *probe) Released(err error)     { p.answers <- answer{kind: "released", err: err} }
func (p *probe) Renewed(l driver.Lease) {
	p.answers <- answer{kind: "renewed", grant: driver.Grant{Lease: l}}
}

func (p *probe) next() answer {
	p.t.Helper()
	return receive(p.t, "an answer", p.answers)
}

func (p *probe) expect(kind string) answer {
	p.t.Helper()
	a := p.next()
	if a.kind != kind {
		p.t.Fatalf("the answer is %s (%v), want %s", a.kind, a.err, kind)
	}
	return a
}

func (p *probe) expectError(kind string, want error) answer {
	p.t.Helper()
	a := p.expect(kind)
	if !errors.Is(a.err, want) {
		p.t.Fatalf("%s with %v, want %v", kind, a.err, want)
	}
	return a
}

// stillWaits asks again, which takes a trip through the server and so comes after
// any wake-up.
func (p *probe) stillWaits() {
	p.t.Helper()
	p.backend.Claim(&p.Ticket)
	p.expect("waiting")
}

func (p *probe) release() {
	p.t.Helper()
	p.backend.Release(&p.Ticket, 0)
	p.expectError("released", nil)
}

func (p *probe) path() string {
	p.backend.mu.Lock()
	defer p.backend.mu.Unlock()
	return p.State.(*ticket).node.path
}

// entries counts what the Backend remembers.
func (b *Backend) entries() (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.sessions {
		n += s.tickets.Len() + len(s.queues) + len(s.watches) + s.pathBytes
	}
	return n
}

func (b *Backend) isUp() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current.isUp()
}
