package storeurl_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock/internal/storeurl"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for raw, want := range map[string]string{
		"redis://host":                          "redis [host:1]   30s",
		"  REDIS://u:p%40ss@a:2, b ,?TTL=5 S\n": "redis [a:2 b:1] u p@ss 5s",
		"zk://[::1]:2,[::2]/root?ttl=1m&ttl=1m": "zk [[::1]:2 [::2]:1]   1m0s",
		"redis://:p@ss,w:rd@:7":                 "redis [localhost:7]  p@ss,w:rd 30s",
	} {
		u, err := storeurl.Parse(raw)
		if err != nil {
			t.Fatalf("%q: %v", raw, err)
		}
		got := fmt.Sprintln(u.Scheme, u.Hosts("1"), u.User, u.Password, u.TakeDuration("ttl", 30*time.Second))
		if got != want+"\n" || u.Finish() != nil {
			t.Errorf("%q gave %q, %v; want %q", raw, got, u.Finish(), want)
		}
	}
}

func check(raw string) error {
	u, err := storeurl.Parse(raw)
	if err != nil {
		return err
	}
	u.TakeDuration("ttl", 0)
	u.TakeTLS(false)
	return u.Finish()
}

func TestBadURLsNameTheCause(t *testing.T) {
	for raw, want := range map[string]string{
		"localhost:6379":             "must start with a scheme",
		"redis://u:a/b@host":         "%2F",
		"redis://u:100%@host":        "%25",
		"redis://a:1,b:99999":        "host 2",
		"redis://::1":                "[IPv6]",
		"redis://host?ttl=30":        "its unit",
		"redis://host?ttl=":          "empty",
		"redis://host?ttl=1s&TTL=2s": "twice",
		"redis://host?tll=1s":        `unknown parameter "tll"`,
		"redis://host?tls_ca=ca.pem": "does not use TLS",
	} {
		if err := check(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", raw, err, want)
		}
	}
}

func FuzzPasswordIsReadOrNeverQuoted(f *testing.F) {
	for _, seed := range []string{"", "/", "?", "#", "@", "%", "1/", "1?ttl=", "@h?x=", ",", " "} {
		f.Add(seed, "host:1/0?ttl=1s")
	}
	f.Fuzz(func(t *testing.T, odd, rest string) {
		const secret = "s3cr3t"
		password := secret + odd + secret
		if err := check("redis://user:" + password + "@" + rest); err != nil && strings.Contains(err.Error(), secret) && !strings.Contains(strings.ToLower(rest), secret) {
			t.Errorf("the error quotes the password: %v", err)
		}
		u, err := storeurl.Parse("redis://" + url.UserPassword("user", password).String() + "@host")
		if err != nil || u.Password != password {
			t.Errorf("the escaped password %q was read as %+v, %v", password, u, err)
		}
	})
}
