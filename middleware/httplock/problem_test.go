package httplock_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

func TestANestedRefusalDoesNotInviteARetry(t *testing.T) {
	for _, c := range []struct {
		obstruct func(rig)
		status   int
		code     string
	}{
		{func(g rig) { g.hold(t) }, 409, "nested_busy"},
		{func(g rig) { g.store.SetDown(true) }, 500, "nested_unavailable"},
	} {
		for _, shape := range []struct {
			guarded bool
			depth   int
		}{{true, 0}, {true, 1}, {false, 1}, {false, 2}} {
			g, outer := newRig(), distlock.Name("outer")
			var work func(ctx context.Context, depth int) error
			work = func(ctx context.Context, depth int) error {
				if depth > 0 {
					return g.Do(ctx, outer, func(ctx context.Context) error { return work(ctx, depth-1) })
				}
				c.obstruct(g)
				return g.Do(ctx, stock.Key(42), distlock.Check, distlock.Wait(0))
			}
			var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				httplock.WriteError(w, r, work(r.Context(), shape.depth))
			})
			if shape.guarded {
				handler = httplock.Guard(g.Locker, keyfunc.Fixed[*http.Request](outer))(handler)
			}
			expectProblem(t, record(handler, httptest.NewRequest(http.MethodPost, "/", nil)), c.status, c.code)
		}
	}
}

func TestARefusalBeforeAnyWorkInvitesARetry(t *testing.T) {
	g := newRig()
	g.hold(t)
	stacked := httplock.Guard(g.Locker, keyfunc.Fixed[*http.Request](distlock.Name("outer")))(g.route(mustNotRun(t), distlock.Wait(0)))
	unguarded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httplock.WriteError(w, r, g.Do(r.Context(), stock.Key(42), distlock.Check, distlock.Wait(0)))
	})
	for _, handler := range []http.Handler{stacked, unguarded} {
		expectProblem(t, record(handler, httptest.NewRequest(http.MethodPost, "/42", nil)), 409, "busy")
	}
}

func TestAShutDownInstanceSendsTheClientElsewhere(t *testing.T) {
	g := newRig()
	if err := g.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := record(g.route(mustNotRun(t)), httptest.NewRequest(http.MethodPost, "/42", nil))
	if expectProblem(t, got, 503, "shutting_down"); got.header.Get("Connection") != "close" {
		t.Errorf("the header is %v", got.header)
	}
}

func TestAStoresRefusalIsNotAnOutage(t *testing.T) {
	w := httptest.NewRecorder()
	httplock.WriteError(w, nil, errors.Join(distlock.ErrUnavailable, distlock.ErrRefused))
	expectProblem(t, reply{status: w.Code, header: w.Header(), body: w.Body.String()}, 500, "refused")
}

func TestAKeyThatPanicsIsLoggedAndNotQuoted(t *testing.T) {
	for _, key := range []distlock.KeyFunc[*http.Request]{
		keyfunc.Of(stock, keyfunc.Field(func(r *http.Request) string { return r.TLS.ServerName })),
		func(_ context.Context, r *http.Request) distlock.Key { return stock.Key(r.TLS.ServerName) },
	} {
		var log bytes.Buffer
		locks := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		got := record(httplock.Guard(locks, key)(mustNotRun(t)), httptest.NewRequest(http.MethodPost, "/", nil))
		if expectProblem(t, got, 500, "internal"); strings.Contains(got.body, "nil") {
			t.Errorf("the answer is %s", got.body)
		}
		for _, want := range []string{"level=ERROR", "nil pointer", t.Name() + ".func"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log lacks %q: %s", want, &log)
			}
		}
	}
}
