package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/grpclock"
	"github.com/distlock/distlock/middleware/httplock"
)

const clicks = 20

var errDeclined = errors.New("the card was declined")

func anHour() distlock.Option { return distlock.Once(time.Hour) }

// till makes an order, and then takes until it is let go, as a slow receipt would.
type till struct {
	orders atomic.Int32
	finish chan struct{}
}

func (s *till) order(ctx context.Context) error {
	s.orders.Add(1)
	select {
	case <-s.finish:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// tally counts the answers of clicks that are made together.
func tally(click func(i int) string) map[string]int {
	var mu sync.Mutex
	var all sync.WaitGroup
	answers := map[string]int{}
	for i := range clicks {
		all.Go(func() {
			answer := click(i)
			mu.Lock()
			defer mu.Unlock()
			answers[answer]++
		})
	}
	all.Wait()
	return answers
}

func TestTwentyClicksOnTwoInstancesMakeOneOrder(t *testing.T) {
	t.Parallel()
	url := testserver.NewRedis(t).URL()
	run := func(name string, test func(*testing.T, *till, [2]*distlock.Locker)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, shop := testserver.WithParams(url, "namespace="+strings.ReplaceAll(name, " ", "-")), &till{finish: make(chan struct{})}
			test(t, shop, [2]*distlock.Locker{instance(t, url), instance(t, url)})
			if orders := shop.orders.Load(); orders != 1 {
				t.Errorf("%d orders", orders)
			}
		})
	}
	run("curl", clickWithCurl)
	run("a retry policy", clickWithRetryPolicy)
	for name, guard := range map[string]adapter{"HTTP": overHTTP, "unary": overUnary, "stream": overStream} {
		run("aborted "+name, func(t *testing.T, shop *till, locks [2]*distlock.Locker) {
			abortEachClick(t, shop, locks[0], guard(t, locks[0], shop.order, anHour()), guard(t, locks[1], shop.order, anHour()))
		})
	}
}

// The first order lasts until every other click has been told to retry, and has.
func clickWithCurl(t *testing.T, shop *till, locks [2]*distlock.Locker) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("DISTLOCK_REQUIRE_SERVERS") == "" {
		t.Skip(err)
	}
	var requests atomic.Int32
	var urls [2]string
	for i := range urls {
		guard := httplock.Guard(locks[i], keyfunc.Of(stock, keyfunc.IdempotencyKey()), anHour(), distlock.Wait(0))(asHandler(shop.order))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 2*clicks-1 {
				close(shop.finish)
			}
			guard.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		urls[i] = server.URL
	}
	// curl retries a 409 only if it is told to retry everything, and so retries a duplicate too.
	answers := tally(func(i int) string {
		out, _ := exec.CommandContext(t.Context(), "curl", "-q", "--silent", "--noproxy", "*", "--retry", "4", "--retry-delay", "1",
			"--retry-all-errors", "--fail", "--max-time", "60", "--write-out", "%{http_code}", "-H", "Idempotency-Key: 7", "-d", "tea", urls[i%2]).Output()
		return string(out)
	})
	if answers["200"] != 1 || answers["409"]+answers["503"] != clicks-1 || answers["409"] == 0 {
		t.Errorf("the answers were %v", answers)
	}
}

func clickWithRetryPolicy(t *testing.T, shop *till, locks [2]*distlock.Locker) {
	const retryEverything = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "1s",
		"backoffMultiplier": 2, "retryableStatusCodes": ["ABORTED", "UNAVAILABLE", "UNKNOWN", "ALREADY_EXISTS"]}}]}`
	var busy, duplicates atomic.Int32
	count := grpclock.OnError(func(_ context.Context, err error) error {
		if errors.Is(err, distlock.ErrDuplicate) {
			duplicates.Add(1)
		} else if busy.Add(1) == clicks-1 {
			close(shop.finish)
		}
		return grpclock.Status(err).Err()
	})
	var clients [2]pb.TestServiceClient
	for i := range clients {
		server := grpc.NewServer(grpc.UnaryInterceptor(grpclock.UnaryServerInterceptor(locks[i], count,
			grpclock.Method(pb.TestService_UnaryCall_FullMethodName, keyfunc.Of(stock, grpclock.Digest[*pb.SimpleRequest]()), anHour(), distlock.Wait(0)))))
		pb.RegisterTestServiceServer(server, service{do: shop.order})
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = server.Serve(listener) }()
		conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(retryEverything)))
		t.Cleanup(func() { _ = conn.Close(); server.GracefulStop() })
		clients[i] = pb.NewTestServiceClient(conn)
	}
	answers := tally(func(i int) string {
		_, err := clients[i%2].UnaryCall(t.Context(), &pb.SimpleRequest{Payload: payload([]string{"tea"})})
		return status.Code(err).String()
	})
	if answers[codes.OK.String()] != 1 || answers[codes.AlreadyExists.String()] != clicks-1 || duplicates.Load() != clicks-1 {
		t.Errorf("the answers were %v, and %d attempts were duplicates", answers, duplicates.Load())
	}
}

func abortEachClick(t *testing.T, shop *till, locks *distlock.Locker, instances ...caller) {
	for i := range clicks - 1 {
		ctx, abort := context.WithCancel(t.Context())
		var click sync.WaitGroup
		click.Go(func() { _ = instances[i%2](ctx, "7") })
		eventually.True(t, "the first click is at work", func() bool { return shop.orders.Load() > 0 })
		time.Sleep(5 * time.Millisecond) // most then wait in the queue
		abort()
		click.Wait()
	}
	last := make(chan error)
	awaitWaiters(t, locks, "7", 0)
	go func() { last <- instances[1](t.Context(), "7") }()
	eventually.True(t, "the last click waits", func() bool {
		return shop.orders.Load() > 1 || must(locks.Status(t.Context(), stock.Key("7"))).Waiting > 0
	})
	close(shop.finish)
	expectDuplicate(t, <-last)
}

func expectDuplicate(t *testing.T, err error) {
	t.Helper()
	text := fmt.Sprint(err)
	if !errors.Is(err, distlock.ErrDuplicate) && !strings.Contains(text, `"code":"duplicate"`) && !strings.Contains(text, "code = AlreadyExists") {
		t.Errorf("got %v, want a duplicate", err)
	}
}

func TestDeclinedCardCanBeCorrectedAtOnce(t *testing.T) {
	t.Parallel()
	forEachAdapter(t, func(t *testing.T, guard adapter, one, other *distlock.Locker) {
		declined := guard(t, one, func(context.Context) error { return errDeclined }, anHour())(t.Context(), "7")
		if !strings.Contains(fmt.Sprint(declined), errDeclined.Error()) {
			t.Errorf("got %v", declined)
		}
		expect(t, guard(t, other, nothing, anHour())(t.Context(), "7"), nil)
		expectDuplicate(t, guard(t, one, mustNotRun(t), anHour())(t.Context(), "7"))
	})
}

// warnings counts the lines of a log that have some text.
type warnings struct {
	text  string
	count atomic.Int32
}

func (w *warnings) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.count.Add(1)
	}
	return len(line), nil
}

func TestSuccessUnderOnceIsSentAndLoggedThoughItsLockWasLost(t *testing.T) {
	t.Parallel()
	underAnotherGuard := func(t *testing.T, locks *distlock.Locker, do work, opts ...distlock.Option) caller {
		inner := httplock.Guard(locks, keyfunc.Fixed[*http.Request](distlock.Name("inner")))(asHandler(do))
		return postJSON(t, httplock.Guard(locks, keyfunc.Each(stock, keyfunc.JSON(identity)), opts...)(inner))
	}
	for name, guard := range map[string]adapter{"HTTP": overHTTP, "two guards": underAnotherGuard, "unary": overUnary, "stream": overStream} {
		t.Run(name, func(t *testing.T) {
			store, log := memlock.New(), &warnings{text: "a request succeeded"}
			locks := distlock.New(store, distlock.Logger(slog.New(slog.NewTextHandler(log, nil))))
			call := guard(t, locks, func(ctx context.Context) error {
				store.LoseAll()
				<-ctx.Done()
				return nil
			}, anHour())
			expect(t, call(t.Context(), "7"), nil)
			expectDuplicate(t, call(t.Context(), "7"))
			if log.count.Load() == 0 {
				t.Error("it was not logged")
			}
		})
	}
}

func TestDuplicateIsToldFromANestedOneAndNeitherInvitesARetry(t *testing.T) {
	t.Parallel()
	locks, order := distlock.New(memlock.New()), stock.Key(7).Once(time.Hour)
	expect(t, locks.Do(t.Context(), order, nothing), nil)
	outer := httplock.Guard(locks, keyfunc.Fixed[*http.Request](distlock.Name("outer")))
	for code, handler := range map[string]http.Handler{
		"duplicate": outer(httplock.Guard(locks, keyfunc.Fixed[*http.Request](order))(asHandler(mustNotRun(t)))),
		"nested_duplicate": outer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			httplock.WriteError(w, r, locks.Do(r.Context(), order, nothing))
		})),
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil))
		if w.Code != http.StatusConflict || w.Header().Get("Retry-After") != "" || !strings.Contains(w.Body.String(), `"code":"`+code+`"`) {
			t.Errorf("%s: got %d, %v and %s", code, w.Code, w.Header(), w.Body)
		}
	}
}

func TestServersOwnDeadlineStillEndsAHandlerUnderOnce(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	var got time.Time
	guardJSON(distlock.New(memlock.New()), func(ctx context.Context) error {
		got, _ = ctx.Deadline()
		return nil
	}, []distlock.Option{anHour()}).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(`["7"]`)))
	if want, _ := ctx.Deadline(); !got.Equal(want) {
		t.Errorf("the handler's deadline is %v, not %v", got, want)
	}
}
