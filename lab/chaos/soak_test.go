package main

import (
	"strings"
	"testing"

	"github.com/distlock/distlock/internal/testserver"
)

// It counts this process's goroutines and heap, so it cannot be parallel.
func TestShortSoakLeavesNothing(t *testing.T) {
	err := soak(settingsFor(t, "-soak=3s", "-seed=1"), t.Output())
	if skipIfNotInstalled(t, err); err != nil {
		t.Fatal(err)
	}
}

func TestKeyLeftInRedisIsNoticed(t *testing.T) {
	t.Parallel()
	server := testserver.NewRedis(t)
	err := watchForLeaks(redisGauges(server), 0, func() { server.Do("SET", "forgotten", 1) })
	if err == nil || !strings.Contains(err.Error(), "Redis keys rose from 0 to 1") {
		t.Errorf("the soak saw %v", err)
	}
	if err := leftoverKeys(server); err == nil || !strings.Contains(err.Error(), "forgotten") {
		t.Errorf("a trial saw %v", err)
	}
}
