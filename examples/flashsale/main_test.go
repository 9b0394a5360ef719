package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock/examples/internal/program"
	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) { program.TestMain(m, main) }

func TestOnlyTheUnguardedSaleOversells(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"no flag":   func(*testing.T) string { return "" },
		"Redis":     func(t *testing.T) string { return testserver.NewRedis(t).URL() },
		"Sentinel":  func(t *testing.T) string { return testserver.NewSentinel(t, 1).URL() },
		"Cluster":   func(t *testing.T) string { return testserver.NewCluster(t, 0).URL() },
		"ZooKeeper": func(t *testing.T) string { return testserver.NewZooKeeper(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args, where := []string{"-buyers", "200", "-wait", "1m"}, "one process, two Lockers, memlock"
			if url := url(t); url != "" {
				args, where = append(args, "-backend", url), "separate processes"
			}
			out, err := program.Self(t, args...).CombinedOutput()
			for _, want := range []string{where, `\nsold +\d+ +100\n`, `\noversold +[1-9]\d* +0\n`, `"sold out" +\d+ +100\n`, `\nerrors +0 +0\n`} {
				if err != nil || !regexp.MustCompile(want).Match(out) {
					t.Fatalf("want %q, got %v and:\n%s", want, err, out)
				}
			}
		})
	}
}

func TestBadInputIsExplained(t *testing.T) {
	dead := testserver.NewRedis(t, testserver.Password("hunter2"))
	dead.Kill()
	for want, args := range map[string][]string{
		"unknown scheme": {"-backend", "etcd://localhost"},
		dead.Addr():      {"-backend", dead.URL()},
		"with -backend":  {dead.URL()},
		"over the stock": {"-buyers", "100"},
		"negative":       {"-wait", "-1s"},
	} {
		out, err := program.Self(t, args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%v gave %v and %q", args, err, out)
		}
	}
}

func TestAnyCountButTheStockIsAFailure(t *testing.T) {
	for sold := 99; sold <= 101; sold++ {
		s := &sale{sold: sold, waits: []time.Duration{1}, took: 1}
		if err := report(io.Discard, s, s); (err == nil) != (sold == 100) {
			t.Errorf("%d sold gave %v", sold, err)
		}
	}
}
