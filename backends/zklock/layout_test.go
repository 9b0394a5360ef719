package zklock

import (
	"errors"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/storeurl"
)

func TestStoredFormatIsFrozen(t *testing.T) {
	full := note{Host: "web-1", PID: 7, Offset: 64, remarks: remarks{Followers: 2, WaitedMS: 300, Kept: true}, Broken: true}
	for _, c := range [][2]string{
		{nodePrefix(0xabc, 1), "_c_0000000000000abc-__WRIT__-lock-"},
		{nodePrefix(0xabc, 3), "_c_0000000000000abc-max3-__WRIT__-lock-"},
		{nodePrefix(0xabc, driver.Unlimited), "_c_0000000000000abc-__READ__-lock-"},
		{escape("stock:001 {订单}"), "stock:001 {订单}"},
		{escape("a/b%c\n😀\xff"), "a%2Fb%25c%0A%F0%9F%98%80%FF"},
		{escape(".."), "%2E%2E"},
		{escape("..."), "..."},
		{string(encode(note{Host: "web-1", PID: 7})), `{"host":"web-1","pid":7}`},
		{string(encode(full)), `{"host":"web-1","pid":7,"offset":64,"followers":2,"waited_ms":300,"kept":true,"broken":true}`},
		{string(encode(recordNote{"web-1", 7, 4096, 60000})), `{"host":"web-1","pid":7,"token":4096,"hold_ms":60000}`},
		{(&config{root: "/shop"}).recordDir("job"), "/shop/%records/job"},
		{parentMark, "distlock"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestChildrenAreReadAsTheirRecipesMeantThem(t *testing.T) {
	for _, want := range []child{
		{"_c_0000000000000abc-__WRIT__-lock-0000000007", mutexChild, 7, 1},
		{"_c_0000000000000abc-max3-__WRIT__-lock-0000000007", mutexChild, 7, 3},
		{"_c_0000000000000abc-__READ__-lock-2147483647", mutexChild, math.MaxInt32, driver.Unlimited},
		{"_c_0000000000000abc-later-mode-lock-0000000007", mutexChild, 7, 1},
		{curatorID + "lock-0000000012", mutexChild, 12, 1},
		{curatorID + "__READ__0000000012", readWriteChild, 12, driver.Unlimited},
		{curatorID + "__WRIT__0000000012", readWriteChild, 12, 1},
		{curatorID + "lock--2147483648", overflowChild, 0, 1},
		{curatorID + "lock--000000001", overflowChild, 0, 1},
		{curatorID + "lock-9999999999", unknownChild, 0, 1},
		{curatorID + "lease-0000000012", unknownChild, 0, 1},
		{"leases", unknownChild, 0, 1},
	} {
		if got := parseChild(want.name); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func FuzzEscapeIsReversible(f *testing.F) {
	for _, seed := range []string{".", "a/b", "%2F", "\x00\xff", "\ufffd", "\ue000😀", "订单"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		part := escape(name)
		if back, err := url.PathUnescape(part); err != nil || back != name {
			t.Fatalf("%q came back as %q, %v", name, back, err)
		}
		if strings.ContainsAny(part, "/\x00\ufffd") || part == "." || part == ".." {
			t.Fatalf("%q is no part of a path", part)
		}
	})
}

func FuzzAnyChildHasAUsableLimit(f *testing.F) {
	f.Add("_c_1-max0-__WRIT__-lock-0000000001", uint64(1), int32(3))
	f.Add("-max-5-__WRIT__-lock-0000000001", uint64(0), int32(math.MaxInt32))
	f.Fuzz(func(t *testing.T, name string, id uint64, limit int32) {
		if c := parseChild(name); c.limit < 1 || c.sequence < 0 {
			t.Fatalf("got %+v", c)
		}
		limit = max(limit, 1)
		if c := parseChild(nodePrefix(id, limit) + "0000000042"); c.kind != mutexChild || c.limit != limit || c.sequence != 42 {
			t.Fatalf("limit %d came back as %+v", limit, c)
		}
	})
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for text, root := range map[string]string{
		"zk://h":               "/distlock",
		"ZK://h:2181/":         "/distlock",
		"zk://h/shop/":         "/shop",
		"zk://h//apps//shop":   "/apps/shop",
		"zk://h/100%25":        "/100%",
		"zk://h?root=/":        "",
		"zk://h/?ROOT=apps/my": "/apps/my",
	} {
		c, err := newConfig(text, nil)
		if err != nil || c.root != root || !slices.Equal(c.server.Hosts, []string{"h:2181"}) || c.server.Timeout != 10*time.Second {
			t.Errorf("%q gives %+v, %v; want the root %q", text, c, err, root)
		}
	}
}

func TestBadURLsNameTheCauseAndNotThePassword(t *testing.T) {
	for text, cause := range map[string]string{
		"redis://u:hunter2@h":           "scheme",
		"zk://u:hunter2@":               "no host",
		"zk://:hunter2@h":               "user name",
		"zk://hunter2@h":                "password",
		"zk://u:hunter2@h?ttl=1ms":      "ttl",
		"zk://u:hunter2@h?namespace=x":  "namespace",
		"zk://u:hunter2@h?tls_ca=a.pem": "does not use TLS",
		"zk://u:hunter2@h/a/../b":       "forbids",
		"zk://u:hunter2@h/a?root=/b":    "not both",
	} {
		err := openError(t, text)
		if wantError(t, err, cause); strings.Contains(err.Error(), "hunter2") || !errors.Is(err, storeurl.ErrBad) {
			t.Errorf("%v quotes the password, or is not ErrBad", err)
		}
	}
}

func FuzzURLGivesAValidRoot(f *testing.F) {
	f.Add("a//b/", "")
	f.Add("", "/")
	f.Add("%2E%2E", "\x00")
	f.Fuzz(func(t *testing.T, path, root string) {
		text := "zk://h/" + path
		if root != "" {
			text += "?root=" + url.QueryEscape(root)
		}
		c, err := newConfig(text, nil)
		if path := c.lockPath("x"); err == nil && (path[0] != '/' || strings.Contains(path, "//") || strings.Contains(path, "/../") || strings.Contains(path, "\x00")) {
			t.Fatalf("%q gives the path %q", text, path)
		}
	})
}
