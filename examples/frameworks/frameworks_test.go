package frameworks

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	goleak.VerifyTestMain(m)
}

// A recipe's handler does some work, and then answers "bought" in JSON or fails
// with a 404 in its framework's own way.
type (
	work   func(context.Context) (found bool)
	recipe func(*distlock.Locker, work) http.Handler
)

var recipes = map[string]recipe{
	"chi": func(locks *distlock.Locker, do work) http.Handler {
		return ChiRoutes(locks, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if !do(r.Context()) {
				w.WriteHeader(http.StatusNotFound)
				_, _ = io.WriteString(w, `{"message":"no such product"}`)
				return
			}
			_, _ = io.WriteString(w, `"bought"`)
		})
	},
	"gin": func(locks *distlock.Locker, do work) http.Handler {
		return GinRoutes(locks, func(c *gin.Context) {
			if !do(c) {
				c.AbortWithStatusJSON(http.StatusNotFound, gin.H{"message": "no such product"})
				return
			}
			c.JSON(http.StatusOK, "bought")
		})
	},
	"echo": func(locks *distlock.Locker, do work) http.Handler {
		return EchoRoutes(locks, func(c echo.Context) error {
			if !do(c.Request().Context()) {
				return echo.NewHTTPError(http.StatusNotFound, "no such product")
			}
			return c.JSON(http.StatusOK, "bought")
		})
	},
	"connect": func(locks *distlock.Locker, do work) http.Handler {
		return ConnectRoutes(locks, func(ctx context.Context, _ *BuyRequest) (*BuyResponse, error) {
			if !do(ctx) {
				return nil, connect.NewError(connect.CodeNotFound, productError{})
			}
			return connect.NewResponse(wrapperspb.String("bought")), nil
		})
	},
}

type productError struct{}

func (productError) Error() string { return "no such product" }

type shop struct {
	*testing.T
	backend   *memlock.Backend
	locks     *distlock.Locker
	routes    recipe
	isConnect bool
}

func onEveryRouter(t *testing.T, test func(shop)) {
	for name, routes := range recipes {
		t.Run(name, func(t *testing.T) {
			backend := memlock.New()
			locks := distlock.New(backend, distlock.DefaultWait(0), distlock.Logger(slog.New(slog.DiscardHandler)))
			test(shop{t, backend, locks, routes, name == "connect"})
		})
	}
}

func (s shop) path(id string) string {
	if s.isConnect {
		return BuyProcedure
	}
	return "/buy/" + id
}

// buy makes one request, checks its status, and returns the answer.
func (s shop) buy(id string, want int, do work) (body string, ran bool) {
	s.Helper()
	var reached atomic.Bool
	server := httptest.NewServer(s.routes(s.locks, func(ctx context.Context) bool {
		reached.Store(true)
		return do(ctx)
	}))
	defer server.Close()
	response, err := server.Client().Post(server.URL+s.path(id), "application/json", strings.NewReader(`"`+id+`"`))
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if kind := response.Header.Get("Content-Type"); err != nil || response.StatusCode != want || !strings.Contains(kind, "json") {
		s.Errorf("got %d, %s, %q, %v; want %d in JSON", response.StatusCode, kind, text, err, want)
	}
	return strings.TrimSpace(string(text)), reached.Load()
}

func succeed(context.Context) bool { return true }

var product = distlock.Scope("stock").Key(42)

func TestTheHandlersContextHoldsTheLockOfTheRequestsProduct(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		body, _ := s.buy("042", http.StatusOK, func(ctx context.Context) bool {
			_, err := distlock.Token(ctx, product)
			return err == nil
		})
		if status, _ := s.locks.Status(s.Context(), product); body != `"bought"` || len(status.Holders) != 0 {
			s.Errorf("the answer is %s, and the lock is left %+v", body, status)
		}
	})
}

func TestEscapesInAPathDoNotNameAnotherLock(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		if s.isConnect {
			s.Skip("its id is not in the path")
		}
		for sent, id := range map[string]string{"%34%32": "42", "a%40b": "a@b", "a%2Fb": "a/b", "a%2540b": "a%40b", "100%25": "100%"} {
			if sent == "a%2Fb" && strings.HasSuffix(s.Name(), "gin") {
				continue // it routes by the decoded path
			}
			s.buy(sent, http.StatusOK, func(ctx context.Context) bool {
				_, err := distlock.Token(ctx, distlock.Scope("stock").Key(id))
				return err == nil
			})
		}
	})
}

func TestARefusedRequestNeverReachesTheHandler(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		lock, err := s.locks.Acquire(s.Context(), product)
		if err != nil {
			s.Fatal(err)
		}
		defer func() { _ = lock.Release() }()
		s.buy("43", http.StatusOK, succeed)
		_, ranBusy := s.buy("42", http.StatusConflict, succeed)
		_, ranInvalid := s.buy(" ", http.StatusBadRequest, succeed)
		s.backend.SetDown(true)
		_, ranDown := s.buy("43", http.StatusServiceUnavailable, succeed)
		if ranBusy || ranInvalid || ranDown {
			s.Errorf("it ran when busy: %v, invalid: %v, down: %v", ranBusy, ranInvalid, ranDown)
		}
	})
}

func TestASuccessIsWithdrawnIfTheLockWasLost(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		body, _ := s.buy("42", http.StatusInternalServerError, func(context.Context) bool {
			s.backend.LoseAll()
			return true
		})
		if strings.Contains(body, "bought") {
			s.Errorf("the answer is %s", body)
		}
	})
}

func TestTheHandlersOwnErrorArrivesWhole(t *testing.T) {
	onEveryRouter(t, func(s shop) {
		if body, _ := s.buy("42", http.StatusNotFound, func(context.Context) bool { return false }); !strings.HasSuffix(body, `"no such product"}`) {
			s.Errorf("the answer is %s", body)
		}
	})
}

func TestGinsOtherWaysToAnswerPassThrough(t *testing.T) {
	for want, answer := range map[int]gin.HandlerFunc{
		http.StatusAccepted:  func(c *gin.Context) { c.Status(http.StatusAccepted) },
		http.StatusForbidden: func(c *gin.Context) { c.AbortWithStatus(http.StatusForbidden) },
		http.StatusCreated: func(c *gin.Context) {
			c.Status(http.StatusCreated)
			_, _ = c.Writer.WriteString("streamed")
			c.Writer.Flush()
		},
	} {
		w := httptest.NewRecorder()
		GinRoutes(distlock.New(memlock.New()), answer).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/buy/42", nil))
		if streams := want == http.StatusCreated; w.Code != want || w.Flushed != streams || streams && w.Body.String() != "streamed" {
			t.Errorf("got %d %q, want %d", w.Code, w.Body, want)
		}
	}
}
