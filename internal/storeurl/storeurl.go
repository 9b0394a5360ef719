// Package storeurl takes a backend's URL apart. It adds comma-separated hosts
// to net/url, and its errors never quote anything that could be a password.
package storeurl

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// URL is a backend's URL. Its parameters are taken out of it one by one, so
// that those left at the end are the unknown ones.
type URL struct {
	Scheme         string // in lower case
	User, Password string
	Path           string
	Query          url.Values // names are in lower case

	hosts []host
	err   error // the first bad parameter
}

// ErrBad is what a backend's Open wraps around the reason why a URL is wrong.
var ErrBad = errors.New("distlock: bad backend URL")

type host struct{ name, port string }

const escapeHint = "in a user name or password, write / ? # @ % as %2F %3F %23 %40 %25"

// Parse splits raw into its parts.
func Parse(raw string) (*URL, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(raw), "://")
	if !found || scheme == "" || strings.ContainsAny(scheme, ":@/?") {
		return nil, errors.New("the URL must start with a scheme, as in redis://localhost:6379")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	authority, tail := rest[:end], rest[end:]
	// Either sign means that a password may have spilled out of its place.
	if strings.ContainsAny(tail, "@#") {
		return nil, errors.New("the URL has a stray @ or #: " + escapeHint)
	}
	hostsAt := strings.LastIndexByte(authority, '@') + 1
	parsed, err := url.Parse(scheme + "://" + authority[:hostsAt] + "host" + tail)
	if err != nil {
		return nil, errors.New("the URL is malformed: " + escapeHint)
	}
	u := &URL{Scheme: parsed.Scheme, User: parsed.User.Username(), Path: parsed.Path}
	u.Password, _ = parsed.User.Password()
	if u.hosts, err = parseHosts(authority[hostsAt:]); err != nil {
		return nil, err
	}
	if u.Query, err = parseQuery(parsed.RawQuery); err != nil {
		return nil, err
	}
	return u, nil
}

func parseHosts(list string) ([]host, error) {
	var hosts []host
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		parsed, err := url.Parse("//" + text)
		if err != nil || !validPort(parsed.Port()) || text[0] != '[' && strings.Count(text, ":") > 1 {
			return nil, fmt.Errorf("host %d of the URL is not a host, host:port or [IPv6]:port", len(hosts)+1)
		}
		hosts = append(hosts, host{cmp.Or(parsed.Hostname(), "localhost"), parsed.Port()})
	}
	return hosts, nil
}

func validPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil && n > 0
}

func parseQuery(raw string) (url.Values, error) {
	written, err := url.ParseQuery(raw)
	if err != nil {
		return nil, errors.New("the URL's parameters are malformed: join them with &, and escape % and ;")
	}
	query := url.Values{}
	for name, values := range written {
		name = strings.ToLower(strings.TrimSpace(name))
		for _, value := range values {
			if query.Has(name) && query.Get(name) != value {
				return nil, fmt.Errorf("the parameter %q is given twice, with different values", name)
			}
			query.Set(name, value)
		}
	}
	return query, nil
}

// Hosts returns each host as host:port, using defaultPort where none is given.
func (u *URL) Hosts(defaultPort string) []string {
	addrs := make([]string, len(u.hosts))
	for i, h := range u.hosts {
		addrs[i] = net.JoinHostPort(h.name, cmp.Or(h.port, defaultPort))
	}
	return addrs
}
