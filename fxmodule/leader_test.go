package fxmodule_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/fxmodule"
)

// scheduler reports what happens to it.
type scheduler struct {
	name   string
	events chan<- string
}

func (s *scheduler) Run(ctx context.Context) error {
	s.events <- s.name + " leads"
	<-ctx.Done()
	s.events <- s.name + " resigns"
	return ctx.Err()
}

func ExampleLeader() {
	events := make(chan string, 2)
	app := fx.New(fxmodule.Module, fx.Supply(fxmodule.Config{URL: "mem://"}), fx.NopLogger,
		fx.Supply(&scheduler{"this instance", events}),
		fxmodule.Leader(distlock.Name("scheduler"), (*scheduler).Run, distlock.TTL(3*time.Second)))
	fmt.Println(app.Start(context.Background()), <-events)
	fmt.Println(app.Stop(context.Background()), <-events)
	// Output:
	// <nil> this instance leads
	// <nil> this instance resigns
}

func TestALeaderStopsBeforeItsDependenciesAndHandsOver(t *testing.T) {
	store, events := memlock.New(), make(chan string, 8)
	instance := func(name string) *fx.App {
		app, _ := start(t, lent(store), fxmodule.Leader(job(), (*scheduler).Run), fx.Provide(func(lifecycle fx.Lifecycle) *scheduler {
			lifecycle.Append(fx.StopHook(func() { events <- name + " closes" }))
			return &scheduler{name, events}
		}))
		return app
	}
	first := instance("a")
	got := []string{<-events}
	instance("b")
	check(t, first.Stop(t.Context()))
	got = append(got, <-events, <-events, <-events)
	slices.Sort(got[2:])
	if want := []string{"a leads", "a resigns", "a closes", "b leads"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALeaderThatEndsEarlyStopsTheApplication(t *testing.T) {
	for want, failure := range map[string]error{"no database": errors.New("no database"), "must run until": nil, "context canceled": context.Canceled} {
		var log strings.Builder
		app := fx.New(inMemory(), fx.NopLogger, fx.Supply(slog.New(slog.NewTextHandler(&log, nil))),
			fxmodule.Leader(job(), func(*distlock.Locker, context.Context) error { return failure }))
		check(t, app.Start(t.Context()))
		signal := <-app.Wait()
		err := app.Stop(t.Context())
		if signal.ExitCode != 1 || !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(log.String(), want) {
			t.Errorf("got exit code %d, the error %v and the log %q; want %q", signal.ExitCode, err, log.String(), want)
		}
	}
}

func TestAMiswiredLeaderFailsTheApplicationAtOnce(t *testing.T) {
	for want, leader := range map[string]fx.Option{
		"cannot go with Wait": fxmodule.Leader(job(), (*scheduler).Run, distlock.Wait(time.Second)),
		"the name is empty":   fxmodule.Leader(distlock.Name(""), (*scheduler).Run),
		"needs a function":    fxmodule.Leader[*scheduler](job(), nil),
	} {
		if err := fx.New(inMemory(), fx.NopLogger, fx.Supply(&scheduler{}), leader).Err(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
