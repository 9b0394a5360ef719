package main

import (
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends"
	"github.com/distlock/distlock/examples/grpc/shoppb"
	"github.com/distlock/distlock/examples/internal/program"
	"github.com/distlock/distlock/examples/internal/shop"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) { program.TestMain(m, main) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// build compiles another example as this test was compiled, which reuses the cache.
func build(t *testing.T, dir string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program.exe")
	args := []string{"build", "-buildvcs=false", "-o", path}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := program.Command("go", append(args, dir)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

func connect(t *testing.T, addr string) shoppb.ShopClient {
	t.Helper()
	return shoppb.NewShopClient(dial(t, addr))
}

func dial(t *testing.T, addr string) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestAnHTTPProcessAndAGRPCProcessExcludeEachOther(t *testing.T) {
	url := testserver.NewRedis(t).URL()
	flags := []string{"-backend", url, "-db", filepath.Join(t.TempDir(), "shop.db"), "-payment", "2ms"}
	httpAddr := program.Serve(t, program.Command(build(t, "../http"), flags...))
	client := connect(t, program.Serve(t, program.Self(t, flags...)))
	defer http.DefaultClient.CloseIdleConnections()
	backend := must(backends.Open(t.Context(), url))
	defer backend.Close()
	locks := distlock.New(backend)

	// Both queue for the lock that the test holds, and then race for 40 sales.
	held := must(locks.Acquire(t.Context(), shop.Stock.Key(42)))
	var buyers errgroup.Group
	for _, buy := range []func() error{
		func() error {
			resp, err := http.Post("http://"+httpAddr+"/buy/042", "", http.NoBody)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				return errors.New(resp.Status)
			}
			return nil
		},
		func() error {
			_, err := client.Buy(t.Context(), &shoppb.BuyRequest{ProductId: 42})
			return err
		},
	} {
		buyers.Go(func() (err error) {
			for range 20 {
				err = errors.Join(err, buy())
			}
			return err
		})
	}
	for deadline := time.Now().Add(time.Minute); must(locks.Status(t.Context(), shop.Stock.Key(42))).Waiting < 2; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("the servers did not queue for one lock")
			break
		}
	}
	if err := errors.Join(held.Release(), buyers.Wait()); err != nil {
		t.Fatal(err)
	}
	if stock := must(client.Restock(t.Context(), &shoppb.RestockRequest{ProductId: 42, Units: 1})); stock.GetUnits() != 61 {
		t.Errorf("40 sales and a delivery of 1 left %d of 100", stock.GetUnits())
	}
}

func TestAStreamAndTheClientBuyInTurn(t *testing.T) {
	addr := program.Serve(t, program.Self(t, "-payment", "0"))
	stream := must(connect(t, addr).BuyMany(t.Context(), &shoppb.BuyManyRequest{ProductId: 42, Units: 98}))
	for left := int64(99); left >= 2; left-- {
		if stock := must(stream.Recv()); stock.GetUnits() != left {
			t.Fatalf("%d are left, want %d", stock.GetUnits(), left)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	out := string(must(program.Command(build(t, "./client"), "-addr", addr, "-buyers", "3").Output()))
	if strings.Count(out, "bought one") != 2 || strings.Count(out, "sold out") != 1 {
		t.Errorf("the client said:\n%s", out)
	}
}

func TestTheServerIsReadyOnlyWhileItsStoreGrants(t *testing.T) {
	store := testserver.NewRedis(t)
	health := healthpb.NewHealthClient(dial(t, program.Serve(t, program.Self(t, "-backend", store.URL()))))
	state := func() string {
		return must(health.Check(t.Context(), &healthpb.HealthCheckRequest{})).GetStatus().String()
	}
	eventually.True(t, "the server is ready", func() bool { return state() == "SERVING" })
	store.Kill()
	if got := state(); got != "NOT_SERVING" {
		t.Errorf("without its store the server is %s", got)
	}
}
