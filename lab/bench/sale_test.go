package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/distlock/distlock/internal/testserver"
)

func TestTheSalesBooksTellALockFromNone(t *testing.T) {
	b := testBench(t)
	at := b.sites[oneRedis]
	at.Database = testserver.NewPostgres(t).URL()
	b.sites[redisAndPostgres] = at
	sale := saleRows()[0]
	sale.workload = sale.by(2, 4)

	done := result{id: sale.id}
	for _, c := range slices.DeleteFunc(allContenders(), func(c contender) bool { return !sale.admits(c) }) {
		w := sale.workload
		if c.name == subject {
			w = w.via(overHTTP)
		}
		s := runUntil(t, b, c, w, func(t *tally) bool { return t.Calls > 0 })
		if faults := s.faults(); faults != "" {
			t.Errorf("%s: %s", c.name, faults)
		}
		done.standings = append(done.standings, s)
	}
	lines := saleTable([]result{done})[1:]
	if len(lines) != 7 || slices.ContainsFunc(lines, func(line []string) bool { return line[1] == "" || !strings.Contains(line[2], "/s") }) {
		t.Errorf("the table lacks a contender, a label or a rate: %q", lines)
	}

	var err error
	for runs := 0; err == nil && runs < 100; runs++ {
		_, err = b.run(contender{name: unguarded, open: openUnguarded}, sale.workload, b.duration)
	}
	if !errors.Is(err, errBooksDisagree) {
		t.Errorf("with no lock, got %v", err)
	}
}
