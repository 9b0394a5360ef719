package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/distlock/distlock/examples/internal/program"
	"github.com/distlock/distlock/internal/eventually"
	"github.com/distlock/distlock/internal/testserver"
)

func TestMain(m *testing.M) { program.TestMain(m, main) }

func TestTheShopAnswersAsDocumented(t *testing.T) {
	addr := program.Serve(t, program.Self(t, "-payment", "0"))
	defer http.DefaultClient.CloseIdleConnections()
	for _, step := range []struct{ path, body, want string }{
		{"/buy/42", "", `200 {"stock":99}`},
		{"/buy/042", "", `200 {"stock":98}`},
		{"/restock", `{"product": 42, "units": 10}`, `200 {"stock":108}`},
		{"/restock", `{"units": 10}`, `"code":"invalid_key"`},
		{"/restock", `{"product": 42, "units": -1}`, "400 units must be"},
		{"/buy/hat", "", "400 the product id"},
	} {
		resp, err := http.Post("http://"+addr+step.path, "application/x-www-form-urlencoded", strings.NewReader(step.body))
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if got := fmt.Sprintf("%d %s", resp.StatusCode, body); err != nil || !strings.Contains(got, step.want) {
			t.Errorf("%s %s gave %s (%v), want %s", step.path, step.body, got, err, step.want)
		}
	}
}

func TestTheShopIsReadyOnlyWhileItsStoreGrants(t *testing.T) {
	store := testserver.NewRedis(t)
	addr := program.Serve(t, program.Self(t, "-backend", store.URL()))
	defer http.DefaultClient.CloseIdleConnections()
	status := func() int {
		resp, err := http.Get("http://" + addr + "/ready")
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		return resp.StatusCode
	}
	eventually.True(t, "the shop is ready", func() bool { return status() == http.StatusOK })
	store.Kill()
	if got := status(); got != http.StatusServiceUnavailable {
		t.Errorf("without its store the shop answers %d", got)
	}
}
