package zklock

import (
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
)

func TestNodeGetsOnlyTheChangeThatItsStateAllows(t *testing.T) {
	for _, c := range []struct {
		name     string
		stage    stage
		intent   intent
		outdated bool
		want     change
	}{
		{"a new ticket", unsent, active, false, createNode},
		{"a release during the create waits for the node's name", creating, leaving, false, noChange},
		{"so does one after a create with no answer", unsure, leaving, true, noChange},
		{"a waiter", waiting, active, false, noChange},
		{"a waiter with new followers", waiting, active, true, updateNode},
		{"a waiter that gives up", waiting, leaving, true, deleteNode},
		{"a broken holder keeps its node and Break's mark", granted, revoked, true, noChange},
		{"a holder that is to be kept", granted, kept, true, updateNode},
		{"a released holder", granted, leaving, false, deleteNode},
		{"a ticket with no node", gone, leaving, true, noChange},
	} {
		if got := nextChange(c.stage, c.intent, c.outdated); got != c.want {
			t.Errorf("%s: got change %d, want %d", c.name, got, c.want)
		}
	}
}

func TestWritesAndReadsTakeTurns(t *testing.T) {
	for _, c := range []struct {
		last        step
		write, read bool
		want        step
	}{
		{noStep, true, true, writing},
		{reading, true, true, writing},
		{writing, true, true, reading},
		{writing, true, false, writing},
		{reading, false, true, reading},
		{writing, false, false, noStep},
	} {
		if got := nextStep(c.last, c.write, c.read); got != c.want {
			t.Errorf("%+v: got step %d", c, got)
		}
	}
}

func TestQueueIsDroppedOnlyAfterAWholeMomentWithNoTicket(t *testing.T) {
	for _, c := range []struct {
		events []idleEvent
		want   idleness
	}{
		{[]idleEvent{emptied, momentPassed}, dropping},
		{[]idleEvent{emptied, ticketCame, emptied, momentPassed}, inUse},
		{[]idleEvent{emptied, ticketCame, momentPassed, emptied, momentPassed}, dropping},
		{[]idleEvent{emptied, momentPassed, ticketCame}, inUse},
		{[]idleEvent{ticketCame, momentPassed}, inUse},
	} {
		got := inUse
		for _, e := range c.events {
			got = got.after(e)
		}
		if got != c.want {
			t.Errorf("after events %v: got %d, want %d", c.events, got, c.want)
		}
	}
}

func TestRecordStandsFromTheEndOfItsNodeToItsExpiry(t *testing.T) {
	name := nodePrefix(1, 1) + "0000000007"
	for _, c := range []struct {
		name    string
		now     int64
		hasNode bool
		want    int
	}{
		{name, 1499, false, 1},
		{name, 1500, false, 0},
		{name, 1499, true, 0},
		{"of another kind", 1499, false, 0},
	} {
		records := []record{{parseChild(c.name), recordNote{HoldMS: 500}, &zk.Stat{Mtime: 1000}}}
		if got := standing(records, time.UnixMilli(c.now), func(string) bool { return c.hasNode }); len(got) != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRoundTripFollowsASlowLinkAndNotOneSlowAnswer(t *testing.T) {
	average := 4 * time.Millisecond
	if got := smoothRoundTrip(average, time.Minute); got != 5*time.Millisecond {
		t.Errorf("one slow answer gives %v", got)
	}
	for _, sample := range slices.Repeat([]time.Duration{100 * time.Millisecond}, 30) {
		average = smoothRoundTrip(average, sample)
	}
	if average < 95*time.Millisecond {
		t.Errorf("a slow link gives %v", average)
	}
}
