package testserver

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distlock/distlock/internal/testserver/port"
)

// patience bounds every wait for a server. It suits a loaded machine.
const patience = 90 * time.Second

// site owns what one topology needs: its directory, certificates, ports and
// processes.
type site struct {
	settings
	dir      string
	certs    *Certs // nil without TLS
	cleanups []func()
	closing  sync.Once
}

// build gives construct a new site, and clears it away if that fails.
func build[T any](opts []Option, construct func(*site) (*T, error)) (*T, error) {
	s := &site{settings: settings{failureTimeout: 2 * time.Second}}
	for _, opt := range opts {
		opt(&s.settings)
	}
	if s.user != nil && s.password == "" {
		s.password = "admin-password"
	}
	var err error
	if s.dir, err = os.MkdirTemp("", "distlock-"); err != nil {
		return nil, err
	}
	s.onClose(func() { _ = os.RemoveAll(s.dir) })
	if s.tls {
		s.certs, err = WriteCerts(s.dir)
	}
	var topology *T
	if err == nil {
		topology, err = construct(s)
	}
	if err != nil {
		s.Close()
	}
	return topology, err
}

// Close kills every server of the topology and removes their files.
func (s *site) Close() {
	s.closing.Do(func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	})
}

// Certs returns the topology's certificates, or nil without the TLS option.
func (s *site) Certs() *Certs { return s.certs }

func (s *site) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *site) reserve(n int) ([]*port.Port, error) {
	ports := make([]*port.Port, n)
	for i := range ports {
		p, err := port.Reserve()
		if err != nil {
			return nil, err
		}
		s.onClose(p.Release)
		ports[i] = p
	}
	return ports, nil
}

// url builds a URL such as rediss+cluster://a,b from "redis", "+cluster" and
// the addresses.
func (s *site) url(store, variant string, addrs []string, query url.Values) *url.URL {
	if s.tls {
		store += "s"
		query.Set("tls_ca", s.certs.CAFile)
		query.Set("tls_cert", s.certs.CertFile)
		query.Set("tls_key", s.certs.KeyFile)
	}
	return &url.URL{Scheme: store + variant, Host: strings.Join(addrs, ","), RawQuery: query.Encode()}
}

// WithParams returns a topology's URL with more parameters, such as "ttl=2s".
func WithParams(rawURL string, params ...string) string {
	for _, param := range params {
		separator := "?"
		if strings.Contains(rawURL, "?") {
			separator = "&"
		}
		rawURL += separator + param
	}
	return rawURL
}

// await polls until check passes, and otherwise returns its last complaint.
func await(what string, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s: %w", patience, what, err)
		}
	}
}

func addrs[S interface{ Addr() string }](servers []S) []string {
	all := make([]string, len(servers))
	for i, server := range servers {
		all[i] = server.Addr()
	}
	return all
}

// fields parses lines of a name, a separator and a value.
func fields(text, separator string) map[string]string {
	values := make(map[string]string)
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), separator); ok {
			values[name] = value
		}
	}
	return values
}
