package httplock_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

const stock distlock.Scope = "stock"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func byPath() distlock.KeyFunc[*http.Request] { return keyfunc.Of(stock, keyfunc.Path("id")) }

// rig is a Locker on memlock.
type rig struct {
	*distlock.Locker
	store *memlock.Backend
}

func newRig() rig {
	store := memlock.New()
	return rig{distlock.New(store, distlock.Logger(slog.New(slog.DiscardHandler))), store}
}

// route guards handler at /{id}.
func (g rig) route(handler http.HandlerFunc, opts ...distlock.Option) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{id}", httplock.Guard(g.Locker, byPath(), opts...)(handler))
	return mux
}

func (g rig) hold(t *testing.T) {
	t.Helper()
	lock := must(g.Acquire(t.Context(), stock.Key(42)))
	t.Cleanup(func() { _ = lock.Release() })
}

func (g rig) awaitWaiters(t *testing.T, n int) {
	t.Helper()
	eventually.True(t, fmt.Sprint(n, " waiters"), func() bool { return must(g.Status(t.Context(), stock.Key(42))).Waiting == n })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(tb testing.TB, handler http.Handler) *httptest.Server {
	tb.Helper()
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return server
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
}

func get(server *httptest.Server) reply {
	resp := must(server.Client().Get(server.URL + "/42")) //nolint:bodyclose // it cannot see through must
	defer resp.Body.Close()
	body := must(io.ReadAll(resp.Body))
	resp.Header.Del("Date")
	return reply{resp.StatusCode, resp.Header, resp.Trailer, string(body)}
}

func record(handler http.Handler, r *http.Request) reply {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return reply{status: w.Code, header: w.Header(), body: w.Body.String()}
}

// send writes raw text on a connection of its own.
func send(t *testing.T, server *httptest.Server, text string) net.Conn {
	t.Helper()
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))
	t.Cleanup(func() { _ = conn.Close() })
	must(io.WriteString(conn, text))
	return conn
}

func expectProblem(t *testing.T, got reply, status int, code string) {
	t.Helper()
	var doc struct {
		Type, Title, Code, Detail string
		Status                    int
	}
	err := json.Unmarshal([]byte(got.body), &doc)
	if err != nil || got.status != status || doc.Status != status || doc.Code != code || doc.Title != http.StatusText(status) ||
		doc.Detail == "" || len(got.body) > 1024 || got.header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("got %d %v %.2000s, want a %d problem with code %s", got.status, got.header, got.body, status, code)
	}
	if retry := got.header.Get("Retry-After") != ""; retry != (code == "busy" || code == "unavailable") {
		t.Errorf("Retry-After is %q for %s", got.header.Get("Retry-After"), code)
	}
}

func mustNotRun(t *testing.T) http.HandlerFunc {
	t.Helper()
	return func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") }
}

func TestEachRefusalHasItsAnswer(t *testing.T) {
	const valid = `{"id":42}`
	key := keyfunc.Of(stock, keyfunc.JSON(func(doc struct{ ID int }) int { return doc.ID }))
	try := func(ctx context.Context, g rig, body string) reply {
		guarded := httplock.Guard(g.Locker, key, distlock.Wait(0))(mustNotRun(t))
		return record(guarded, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body)))
	}
	g := newRig()
	expectProblem(t, try(t.Context(), g, `{}`), 400, "invalid_key")
	expectProblem(t, try(t.Context(), g, `{"id":`+strings.Repeat("9", 5000)+`}`), 400, "invalid_key")
	expectProblem(t, try(t.Context(), g, valid+strings.Repeat(" ", 1<<20)), 413, "too_large")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	expectProblem(t, try(ended, g, valid), 503, "canceled")

	reader := must(g.Acquire(t.Context(), stock.Key(42), distlock.Shared()))
	expectProblem(t, try(t.Context(), g, valid), 409, "busy")
	expectProblem(t, try(reader.Context(), g, valid), 500, "internal")
	if err := errors.Join(reader.Release(), g.Shutdown(t.Context())); err != nil {
		t.Fatal(err)
	}
	expectProblem(t, try(t.Context(), g, valid), 503, "shutting_down")

	g = newRig()
	g.store.SetDown(true)
	expectProblem(t, try(t.Context(), g, valid), 503, "unavailable")
}

func TestTheApplicationsOwnBodyLimitIs413(t *testing.T) {
	limited := http.MaxBytesHandler(newRig().route(mustNotRun(t)), 3)
	expectProblem(t, record(limited, httptest.NewRequest(http.MethodPost, "/42", strings.NewReader("four"))), 413, "too_large")
}

func TestOnlyAnInvalidKeysReasonIsQuoted(t *testing.T) {
	for _, kind := range []error{distlock.ErrBusy, distlock.ErrUnavailable, distlock.ErrLost, distlock.ErrInvalidOption, context.Canceled, io.EOF} {
		w := httptest.NewRecorder()
		httplock.WriteError(w, nil, fmt.Errorf("%w: 192.0.2.1:6379", kind))
		if strings.Contains(w.Body.String(), "192.0.2.1") {
			t.Errorf("the answer is %s", w.Body)
		}
	}
}

func TestGuardingTheMuxIsLoggedAsAMistake(t *testing.T) {
	var log bytes.Buffer
	mux := http.NewServeMux()
	mux.Handle("/{id}", mustNotRun(t))
	locks := distlock.New(memlock.New(), distlock.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	expectProblem(t, record(httplock.Guard(locks, byPath())(mux), httptest.NewRequest(http.MethodGet, "/42", nil)), 500, "internal")
	if !strings.Contains(log.String(), "level=ERROR") || !strings.Contains(log.String(), "not the mux") {
		t.Errorf("the log is %q", &log)
	}
}

func TestMistakesPanicAtWiring(t *testing.T) {
	locks := newRig().Locker
	for want, wire := range map[string]func(){
		"needs a Locker":    func() { httplock.Guard(nil, byPath()) },
		"MaxHolders(0)":     func() { httplock.Guard(locks, byPath(), distlock.MaxHolders(0)) },
		"under 1ms":         func() { httplock.Guard(locks, byPath(), distlock.Wait(3000)) },
		"nil handler":       func() { httplock.Guard(locks, byPath())(nil) },
		"outside the guard": func() { httplock.Guard(locks, byPath())(http.TimeoutHandler(mustNotRun(t), time.Second, "")) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic was %s", got)
				}
			}()
			wire()
		})
	}
}

func TestASlowUploadHoldsNoLock(t *testing.T) {
	g, arrived := newRig(), make(chan struct{})
	key := func(context.Context, *http.Request) distlock.Key { close(arrived); return stock.Key(42) }
	echo := func(w http.ResponseWriter, r *http.Request) { must(io.Copy(w, r.Body)) }
	server := serve(t, httplock.Guard(g.Locker, key)(http.HandlerFunc(echo)))
	conn := send(t, server, "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
	<-arrived
	replies := bufio.NewReader(conn)
	must(replies.Discard(len("HTTP/1.1 100 Continue\r\n\r\n"))) // the body is being read
	if err := g.Do(t.Context(), stock.Key(42), distlock.Check, distlock.Wait(0)); err != nil {
		t.Error(err)
	}
	must(io.WriteString(conn, "body"))
	resp := must(http.ReadResponse(replies, nil)) //nolint:bodyclose // it cannot see through must
	defer resp.Body.Close()
	if body := must(io.ReadAll(resp.Body)); string(body) != "body" {
		t.Errorf("the handler read %q", body)
	}
}

func TestLargeUploadsStreamAndLeaveNoFiles(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(must(form.CreateFormFile("file", "f")).Write(make([]byte, 2<<20)))
	_ = form.Close()
	r := httptest.NewRequest(http.MethodPost, "/42", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	got := record(newRig().route(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.ParseMultipartForm(1), len(must(os.ReadDir(dir))))
	}), r)
	if left := must(os.ReadDir(dir)); got.body != "<nil> 1" || len(left) != 0 {
		t.Errorf("got %v, and %v remain", got, left)
	}
}
