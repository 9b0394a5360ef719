package httplock_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

const chunkedPost = "POST /42 HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestAClientThatLeavesTheQueueIsNotServed(t *testing.T) {
	for name, request := range map[string]string{
		"no body":  "POST /42 HTTP/1.1\r\nHost: a\r\n\r\n",
		"declared": "POST /42 HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody",
		"chunked":  chunkedPost + "4\r\nbody\r\n0\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig()
			server := serve(t, g.route(mustNotRun(t), distlock.Wait(distlock.Forever)))
			g.hold(t)
			conn := send(t, server, request)
			g.awaitWaiters(t, 1)
			_ = conn.Close()
			g.awaitWaiters(t, 0)
		})
	}
}

func TestAChunkedBodyReachesTheHandlerWholeWithItsTrailer(t *testing.T) {
	server := serve(t, newRig().route(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, must(io.Copy(io.Discard, r.Body)), r.Trailer.Get("Sum"))
	}))
	for _, size := range []int{1, keyfunc.MaxBody, keyfunc.MaxBody + 1, 3 * keyfunc.MaxBody} {
		r := must(http.NewRequest(http.MethodPost, server.URL+"/42", io.MultiReader(strings.NewReader(strings.Repeat("x", size)))))
		r.Trailer = http.Header{"Sum": {"ok"}}
		resp := must(server.Client().Do(r)) //nolint:bodyclose // it cannot see through must
		if got := string(must(io.ReadAll(resp.Body))); got != fmt.Sprint(size, "ok") {
			t.Errorf("of %d bytes, the handler saw %s", size, got)
		}
		_ = resp.Body.Close()
	}
}

func TestStreamBodyLetsAHandlerAnswerBeforeTheLastChunk(t *testing.T) {
	guard := httplock.Middleware{Locker: newRig().Locker, StreamBody: true}.Guard(keyfunc.Fixed[*http.Request](stock.Key(42)))
	server := serve(t, guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		must(io.CopyN(w, r.Body, 4))
		_ = control.Flush()
	})))
	conn := send(t, server, chunkedPost+"4\r\nping\r\n")
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	resp := must(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // it cannot see through must
	defer resp.Body.Close()
	if got := must(io.ReadAll(resp.Body)); string(got) != "ping" {
		t.Errorf("the answer is %q", got)
	}
}

// opaque is middleware's writer that hides the connection's deadlines.
type opaque struct{ http.ResponseWriter }

func TestARequestThatOutwaitsTheWriteTimeoutIsHeardOrDoesNotRun(t *testing.T) {
	const timeout = time.Second
	for name, c := range map[string]struct {
		tls, http2, hidden, refused bool
		want                        int // zero for no answer
	}{
		"HTTP/1.1":      {want: http.StatusOK},
		"TLS":           {tls: true, want: http.StatusOK},
		"a refusal":     {refused: true, want: http.StatusConflict},
		"HTTP/2":        {tls: true, http2: true},
		"opaque writer": {hidden: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, wait := newRig(), distlock.Forever
			if c.refused {
				wait = timeout
			}
			var ran atomic.Bool
			route := g.route(func(http.ResponseWriter, *http.Request) { ran.Store(true) }, distlock.Wait(wait))
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.hidden {
					w = opaque{w}
				}
				route.ServeHTTP(w, r)
			}))
			server.Config.WriteTimeout, server.EnableHTTP2 = timeout, c.http2
			if c.tls {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()

			lock, answered := must(g.Acquire(t.Context(), stock.Key(42))), make(chan int)
			defer func() { _ = lock.Release() }()
			go func() {
				defer close(answered)
				if resp, err := server.Client().Get(server.URL + "/42"); err == nil {
					_ = resp.Body.Close()
					answered <- resp.StatusCode
				}
			}()
			if !c.refused && !c.http2 { // those two leave the queue by themselves
				g.awaitWaiters(t, 1)
				time.Sleep(timeout)
				_ = lock.Release()
			}
			if got := <-answered; got != c.want || ran.Load() != (got == http.StatusOK) {
				t.Errorf("the status is %d, want %d; the handler ran: %v", got, c.want, ran.Load())
			}
		})
	}
}
