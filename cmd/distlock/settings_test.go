//go:build linux || darwin || freebsd

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/distlock/distlock/internal/testserver"
)

func TestTheVariablesMeanWhatTheyDoToFx(t *testing.T) {
	t.Parallel()
	const password = "hunter2 @/:?#%41"
	server := testserver.NewRedis(t, testserver.User("shop", password, "~* &* +@all"))
	user{T: t, url: server.URL()}.hold("job")
	u := user{T: t, url: "redis://shop@" + server.Addr()}
	start := func(variable, args string) *process {
		return u.start(append([]string{"env", passwordVariable + "=" + password, variable, "distlock"}, strings.Fields(args)...)...)
	}

	start("X=", "status job").ends(0, "held")
	start(urlVariable+"=", "status job --url "+u.url).ends(0, "held")
	start(urlVariable+"="+server.URL(), "status job").ends(0, "held")
	if out := start(urlVariable+"=redis://shop:hunter3@"+server.Addr(), "status job").ends(exitUsage, passwordVariable); strings.Contains(out, "hunter") {
		t.Errorf("a password was printed: %s", out)
	}

	start(waitVariable+"=3000", "run job -- true").ends(exitUsage, "bad "+waitVariable)
	start(waitVariable+"=1d", "run --wait 0 job -- true").ends(exitBusy, "")
	start(waitVariable+"=-1s", "run job -- true").ends(exitUsage, "Wait(-1s)")
	waiter := start(waitVariable+"=forever", "run job -- true")
	u.await("it waits", func() bool { return user{T: t, url: server.URL()}.status("job").Waiting == 1 })
	waiter.send(syscall.SIGTERM)
	waiter.ends(128+int(syscall.SIGTERM), "")
}

func TestPastedURLsLeadToTheSameLock(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t, testserver.TLS(), testserver.Password("a^b[c]"))
	user{T: t, url: server.URL()}.hold("job")
	_, files, _ := strings.Cut(server.URL(), "?")
	rest := "://:a^b[c]@" + server.Addr() + "?" + files
	for _, url := range []string{
		"rediss" + rest, "valkeys" + rest, "redis" + rest + "&ssl=true", `"rediss` + rest + `"`, "REDIS_URL=rediss" + rest, "redis-cli --tls -u redis" + rest,
	} {
		user{T: t, url: url}.expect(exitBusy, "", "run", "--wait", "PT0S", "--hold-at-least", "1d", "job", "--", "true")
	}
}

func TestAFaultThatWillNotPassIsToldFromAnOutage(t *testing.T) {
	t.Parallel()
	const advice = "trying again will not help"
	secure, gone := testserver.NewRedis(t, testserver.TLS()), testserver.NewRedis(t)
	gone.Kill()
	narrow := testserver.NewRedis(t, testserver.User("shop", "right", "~other:* &* +@all"))
	for _, args := range []string{"run k -- true", "status k", "break k"} {
		args := strings.Fields(args)
		for _, url := range []string{narrow.URL(), "redis://shop:wrong@" + narrow.Addr(), "redis://" + narrow.Addr(), "rediss://" + secure.Addr()} {
			user{T: t, url: url}.expect(exitRefused, advice, args...)
		}
		if out := (user{T: t, url: gone.URL()}).expect(exitUnavailable, "", args...); strings.Contains(out, advice) {
			t.Errorf("an outage gave %q", out)
		}
	}
}
