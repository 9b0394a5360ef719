package httplock_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/httplock"
)

func TestALossWithdrawsASuccess(t *testing.T) {
	for name, handle := range map[string]func(w http.ResponseWriter, lose func()){
		"nothing written": func(_ http.ResponseWriter, lose func()) { lose() },
		"lost, then 201":  func(w http.ResponseWriter, lose func()) { lose(); w.WriteHeader(http.StatusCreated) },
		"written first":   func(w http.ResponseWriter, lose func()) { fmt.Fprint(w, "sold"); lose() },
		"redirect":        func(w http.ResponseWriter, lose func()) { w.WriteHeader(http.StatusSeeOther); lose() },
		"early hints":     func(w http.ResponseWriter, lose func()) { w.WriteHeader(http.StatusEarlyHints); lose() },
		"large":           func(w http.ResponseWriter, lose func()) { lose(); _, _ = w.Write(make([]byte, 2<<20)) },
		"flushed": func(w http.ResponseWriter, lose func()) {
			if lose(); !errors.Is(http.NewResponseController(w).Flush(), distlock.ErrLost) {
				t.Error("Flush did not report the loss")
			}
		},
		"hijacked": func(w http.ResponseWriter, lose func()) {
			lose()
			if _, _, err := http.NewResponseController(w).Hijack(); !errors.Is(err, distlock.ErrLost) {
				t.Errorf("Hijack returned %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig()
			route := g.route(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Set-Cookie", "order=1")
				w.Header().Add("Vary", "Cookie")
				handle(w, g.store.LoseAll)
			})
			got := get(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Vary", "Origin")
				route.ServeHTTP(w, r)
			})))
			expectProblem(t, got, 500, "lost")
			if got.header.Get("Set-Cookie") != "" || fmt.Sprint(got.header["Vary"]) != "[Origin]" {
				t.Errorf("the header is %v", got.header)
			}
		})
	}
}

func TestALossLeavesAFailureOrABegunAnswer(t *testing.T) {
	g := newRig()
	failed := get(serve(t, g.route(func(w http.ResponseWriter, _ *http.Request) {
		g.store.LoseAll()
		http.Error(w, "sold out", http.StatusGone)
	})))
	begun := get(serve(t, g.route(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "a")
		_ = http.NewResponseController(w).Flush()
		g.store.LoseAll()
		fmt.Fprint(w, "b")
	})))
	if failed.status != 410 || failed.body != "sold out\n" || begun.status != 200 || begun.body != "ab" {
		t.Errorf("got %v and %v", failed, begun)
	}
}

// watchedWriter counts the bytes that were written while product 42 was locked.
type watchedWriter struct {
	*httptest.ResponseRecorder
	isLocked func() bool
	locked   int
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	if w.isLocked() {
		w.locked += len(p)
	}
	return w.ResponseRecorder.Write(p)
}

// A slow reader then holds no lock, and a client that has the whole answer can
// call again at once.
func TestTheAnswerOrAtLeastItsEndFollowsTheRelease(t *testing.T) {
	for size, wantLocked := range map[int]int{1: 0, 1 << 20: 0, 1<<20 + 1: 1 << 20} {
		g := newRig()
		w := &watchedWriter{ResponseRecorder: httptest.NewRecorder(), isLocked: func() bool {
			return len(must(g.Status(t.Context(), stock.Key(42))).Holders) > 0
		}}
		route := g.route(func(w http.ResponseWriter, _ *http.Request) { must(w.Write(make([]byte, size))) })
		route.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/42", nil))
		if w.locked != wantLocked || w.Body.Len() != size {
			t.Errorf("of %d bytes, %d were sent, %d of them under the lock", size, w.Body.Len(), w.locked)
		}
	}
}

func TestAGuardedAnswerIsTheUnguardedOne(t *testing.T) {
	steps := []func(w http.ResponseWriter, n int){
		func(w http.ResponseWriter, n int) { w.Header().Add("Step", fmt.Sprint(n)) },
		func(w http.ResponseWriter, n int) { w.Header().Set("Sum", fmt.Sprint(n)) },
		func(w http.ResponseWriter, _ int) { w.Header().Set("Trailer", "Sum") },
		func(w http.ResponseWriter, n int) { w.WriteHeader([]int{103, 201, 404}[n%3]) },
		func(w http.ResponseWriter, n int) { fmt.Fprint(w, "text ", n) },
		func(w http.ResponseWriter, n int) { must(io.WriteString(w, strings.Repeat("s", n%2*700_000+1))) },
		func(w http.ResponseWriter, n int) { must(io.CopyN(w, strings.NewReader("some text"), int64(n%9))) },
		func(w http.ResponseWriter, _ int) { _ = http.NewResponseController(w).Flush() },
	}
	handler := func(w http.ResponseWriter, r *http.Request) {
		var seed uint64
		must(fmt.Sscan(r.URL.Path[1:], &seed))
		random := rand.New(rand.NewPCG(seed, 0))
		for range random.IntN(8) {
			steps[random.IntN(len(steps))](w, random.IntN(100))
		}
	}
	guarded := newRig().route(handler)
	for seed := range 100 {
		run := func(handler http.Handler) reply {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.URL.Path = fmt.Sprint("/", seed)
				handler.ServeHTTP(w, r)
			}))
			server.Config.ErrorLog = log.New(io.Discard, "", 0) // superfluous WriteHeader calls
			server.Start()
			defer server.Close()
			return get(server)
		}
		if got, want := run(guarded), run(http.HandlerFunc(handler)); !reflect.DeepEqual(got, want) {
			t.Errorf("seed %d: got %.60v, want %.60v", seed, got, want)
		}
	}
}

func TestWritesThatTheServerRefusesAreRefusedAsWithoutTheGuard(t *testing.T) {
	write := func(sizes ...int) func(http.ResponseWriter) error {
		return func(w http.ResponseWriter) (last error) {
			for _, size := range sizes {
				_, last = w.Write(make([]byte, size))
			}
			return last
		}
	}
	for name, c := range map[string]struct {
		status, length int
		send           func(http.ResponseWriter) error
		refusal        error
	}{
		"one write too many":   {200, 5, write(5, 1), http.ErrContentLength},
		"after several":        {201, 5, write(2, 3, 4, 1), http.ErrContentLength},
		"after a large answer": {200, 2 << 20, write(2<<20, 1), http.ErrContentLength},
		"a length of zero":     {200, 0, write(1), http.ErrContentLength},
		"a 204":                {204, 0, write(4), http.ErrBodyNotAllowed},
		"a 304":                {304, 4, write(4), http.ErrBodyNotAllowed},
		"a file that has grown": {200, 50_000, func(w http.ResponseWriter) error {
			_, _ = io.CopyN(w, strings.NewReader(strings.Repeat("x", 60_000)), 60_000) // only sendfile misses the excess
			return nil
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			handler := func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", fmt.Sprint(c.length))
				w.Header().Set("Connection", "close")
				w.WriteHeader(c.status)
				if err := c.send(w); !errors.Is(err, c.refusal) {
					t.Errorf("the last write returned %v", err)
				}
			}
			if got, want := get(serve(t, newRig().route(handler))), get(serve(t, http.HandlerFunc(handler))); !reflect.DeepEqual(got, want) {
				t.Errorf("got %.60v, want %.60v", got, want)
			}
		})
	}
}

func TestFlushAndHijackReachTheClientWhileTheHandlerRuns(t *testing.T) {
	for name, handle := range map[string]func(http.ResponseWriter) (done func() error){
		"flush": func(w http.ResponseWriter) func() error {
			fmt.Fprint(w, "hello")
			_ = http.NewResponseController(w).Flush()
			return func() error { return nil }
		},
		"hijack": func(w http.ResponseWriter) func() error {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nhello")
			return conn.Close
		},
	} {
		read := make(chan struct{})
		server := serve(t, newRig().route(func(w http.ResponseWriter, _ *http.Request) {
			done := handle(w)
			<-read
			_ = done()
		}))
		resp := must(server.Client().Get(server.URL + "/42")) //nolint:bodyclose // it cannot see through must
		if got := must(io.ReadAll(io.LimitReader(resp.Body, 5))); string(got) != "hello" {
			t.Errorf("%s sent %q", name, got)
		}
		close(read)
		_ = resp.Body.Close()
	}
}

func TestAPanicFreesTheLockAndSendsNothing(t *testing.T) {
	g, w := newRig(), httptest.NewRecorder()
	defer func() {
		if got := recover(); got != "boom" || w.Body.Len() > 0 {
			t.Errorf("recovered %v after sending %q", got, w.Body)
		}
		if err := g.Do(t.Context(), stock.Key(42), distlock.Check, distlock.Wait(0)); err != nil {
			t.Error(err)
		}
	}()
	g.route(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "sold")
		panic("boom")
	}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/42", nil))
}

func TestNestedGuardsReenterAndAnswerALossOnce(t *testing.T) {
	g := newRig()
	inner := httplock.Guard(g.Locker, byPath(), distlock.Wait(0))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { g.store.LoseAll() }))
	expectProblem(t, get(serve(t, g.route(inner.ServeHTTP))), 500, "lost")
}

// unwrapOnly is middleware's writer as http.ResponseController invites it to be.
type unwrapOnly struct{ http.ResponseWriter }

func (w unwrapOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestAResponseControllerCannotGoAroundTheGuard(t *testing.T) {
	g := newRig()
	run := func(handler http.HandlerFunc) reply {
		route := g.route(handler)
		return get(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { route.ServeHTTP(unwrapOnly{w}, r) })))
	}
	got := run(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "sold out", http.StatusGone)
		control := http.NewResponseController(w)
		if err := errors.Join(control.SetWriteDeadline(time.Time{}), control.Flush()); err != nil {
			t.Error(err)
		}
	})
	if got.status != http.StatusGone || got.body != "sold out\n" {
		t.Errorf("a flushed 410 arrived as %v", got)
	}
	expectProblem(t, run(func(w http.ResponseWriter, _ *http.Request) {
		g.store.LoseAll()
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n")
			_ = conn.Close()
		}
	}), 500, "lost")
}

func TestALateWriteReachesNoOtherRequest(t *testing.T) {
	var earlier http.ResponseWriter
	route := newRig().route(func(w http.ResponseWriter, _ *http.Request) {
		if earlier != nil {
			fmt.Fprint(earlier, "another's receipt")
		}
		earlier = w
		fmt.Fprint(w, "own")
	})
	for range 20 {
		if got := record(route, httptest.NewRequest(http.MethodGet, "/42", nil)); got.body != "own" {
			t.Fatalf("the answer was %q", got.body)
		}
	}
}
