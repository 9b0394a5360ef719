package frameworks

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func quietLocker(backend distlock.Backend) *distlock.Locker {
	return distlock.New(backend, distlock.Logger(slog.New(slog.DiscardHandler)))
}

// plainRoutes puts a plain handler behind each router's recipe.
func plainRoutes(locks *distlock.Locker, handler http.HandlerFunc) map[string]http.Handler {
	return map[string]http.Handler{
		"chi":  ChiRoutes(locks, handler),
		"gin":  GinRoutes(locks, gin.WrapF(handler)),
		"echo": EchoRoutes(locks, echo.WrapHandler(handler)),
	}
}

// send writes a raw request on a connection of its own.
func send(t *testing.T, server *httptest.Server, path, rest string) net.Conn {
	t.Helper()
	conn := must(net.Dial("tcp", server.Listener.Addr().String()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n%s", path, rest)
	return conn
}

// exchange returns the status of the answer to one request, and what follows its header.
func exchange(t *testing.T, routes http.Handler) (status int, rest string) {
	t.Helper()
	server := httptest.NewServer(routes)
	defer server.Close()
	wire := bufio.NewReader(send(t, server, "/buy/42", "Connection: close\r\n\r\n"))
	response, err := http.ReadResponse(wire, nil)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.MultiReader(response.Body, wire))
	return response.StatusCode, string(body)
}

// upgrades are the two ways in which WebSocket libraries answer a handshake.
var upgrades = map[string]http.HandlerFunc{
	"status, then hijack": func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusSwitchingProtocols)
		if lazy, ok := w.(interface{ WriteHeaderNow() }); ok {
			lazy.WriteHeaderNow()
		}
		hijackAndSend(w, "frame")
	},
	"hijack, then status": func(w http.ResponseWriter, _ *http.Request) {
		hijackAndSend(w, "HTTP/1.1 101 Switching Protocols\r\n\r\nframe")
	},
}

func hijackAndSend(w http.ResponseWriter, text string) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		fmt.Fprint(conn, text)
		_ = conn.Close()
	}
}

func TestAnUpgradeIsAnsweredUnlessTheLockWasLost(t *testing.T) {
	for style, upgrade := range upgrades {
		backend := memlock.New()
		for name, routes := range plainRoutes(quietLocker(backend), upgrade) {
			if status, rest := exchange(t, routes); status != http.StatusSwitchingProtocols || rest != "frame" {
				t.Errorf("%s, %s: got %d %q", name, style, status, rest)
			}
		}
		for name, routes := range plainRoutes(quietLocker(backend), func(w http.ResponseWriter, r *http.Request) { backend.LoseAll(); upgrade(w, r) }) {
			if status, rest := exchange(t, routes); status != http.StatusInternalServerError || !strings.Contains(rest, `"lost"`) {
				t.Errorf("%s, %s, after a loss: got %d %q", name, style, status, rest)
			}
		}
	}
}

func TestAHandlerKeepsItsDeclaredBodyAndItsDeadlines(t *testing.T) {
	for name, routes := range plainRoutes(quietLocker(memlock.New()), func(w http.ResponseWriter, _ *http.Request) {
		if err := http.NewResponseController(w).SetWriteDeadline(time.Time{}); err != nil {
			t.Error(err)
		}
		w.Header().Set("Content-Length", "4")
		fmt.Fprint(w, "sold")
		fmt.Fprint(w, "\n")
	}) {
		if status, body := exchange(t, routes); status != http.StatusOK || body != "sold" {
			t.Errorf("%s: got %d %q", name, status, body)
		}
	}
}

func TestGinsMiddlewareSeesTheAnswerThatItWouldWithoutTheGuard(t *testing.T) {
	guard := Gin(httplock.Guard(quietLocker(memlock.New()), keyfunc.Of("stock", keyfunc.Path("id"))))
	for name, handler := range map[string]gin.HandlerFunc{
		"nothing":        func(*gin.Context) {},
		"a status":       func(c *gin.Context) { c.Status(http.StatusAccepted) },
		"an abort":       func(c *gin.Context) { c.AbortWithStatus(http.StatusForbidden) },
		"a late status":  func(c *gin.Context) { c.String(http.StatusOK, "sold"); c.Status(http.StatusGone) },
		"an empty reply": func(c *gin.Context) { c.JSON(http.StatusNoContent, nil) },
	} {
		run := func(middle gin.HandlerFunc) (seen string) {
			watch := func(c *gin.Context) {
				c.Next()
				seen += fmt.Sprintln(c.Writer.Status(), c.Writer.Written(), c.Writer.Size())
			}
			router := gin.New()
			router.POST("/buy/:id", watch, middle, watch, handler)
			router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/buy/42", nil))
			return seen
		}
		if got, want := run(guard), run(func(*gin.Context) {}); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

// queueUp sends a chunked request that has to wait for the returned lock.
func (s shop) queueUp(writeTimeout time.Duration, do work) (net.Conn, *distlock.Lock) {
	locks := distlock.New(s.backend, distlock.DefaultWait(distlock.Forever), distlock.Logger(s.locks.Logger()))
	server := httptest.NewUnstartedServer(s.routes(locks, do))
	server.Config.WriteTimeout = writeTimeout
	server.Start()
	s.Cleanup(server.Close)
	lock := must(s.locks.Acquire(s.Context(), product))
	s.Cleanup(func() { _ = lock.Release() })
	conn := send(s.T, server, s.path("42"), "Transfer-Encoding: chunked\r\n\r\n4\r\n\"42\"\r\n0\r\n\r\n")
	s.awaitWaiters(1)
	return conn, lock
}

func (s shop) awaitWaiters(n int) {
	eventually.True(s, fmt.Sprint(n, " waiters"), func() bool { return must(s.locks.Status(s.Context(), product)).Waiting == n })
}

func TestAChunkedRequestThatLeavesTheQueueIsNotServed(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		conn, _ := s.queueUp(0, func(context.Context) bool { s.Error("the handler ran"); return true })
		_ = conn.Close()
		s.awaitWaiters(0)
	})
}

func TestARequestThatOutwaitsTheWriteTimeoutIsHeardOrDoesNotRun(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		s.Parallel()
		const timeout = 2 * time.Second
		var ran atomic.Bool
		conn, lock := s.queueUp(timeout, func(context.Context) bool { ran.Store(true); return true })
		time.Sleep(timeout)
		if s.isConnect {
			s.awaitWaiters(0)
		}
		_ = lock.Release()
		line, _ := bufio.NewReader(conn).ReadString('\n')
		if heard := strings.Contains(line, "200"); heard != ran.Load() || heard == s.isConnect {
			s.Errorf("the answer is %q; the handler ran: %v", line, ran.Load())
		}
	})
}
