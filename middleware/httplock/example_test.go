package httplock_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

func ExampleGuard() {
	const Stock distlock.Scope = "stock"
	perProduct := httplock.Guard(distlock.New(memlock.New()), keyfunc.Of(Stock, keyfunc.Path("id")))

	mux := http.NewServeMux()
	mux.Handle("POST /buy/{id}", perProduct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "holding the lock: ", distlock.Check(r.Context()) == nil)
	})))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/buy/42", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 holding the lock: true
}

func ExampleMiddleware() {
	pages := httplock.Middleware{
		Locker: distlock.New(memlock.New()),
		OnError: func(w http.ResponseWriter, r *http.Request, err error) {
			if errors.Is(err, distlock.ErrInvalidKey) {
				http.Error(w, "Please pick a product.", httplock.StatusCode(err))
				return
			}
			httplock.WriteError(w, r, err)
		},
	}
	buy := pages.Guard(keyfunc.Of(stock, keyfunc.Query("id")))(http.NotFoundHandler())

	w := httptest.NewRecorder()
	buy.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/buy", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 400 Please pick a product.
}

func ExampleWriteError() {
	w := httptest.NewRecorder()
	httplock.WriteError(w, httptest.NewRequest(http.MethodPost, "/buy/42", nil), distlock.ErrBusy)
	fmt.Println("Retry-After:", w.Header().Get("Retry-After"))
	fmt.Println(w.Body)
	// Output:
	// Retry-After: 1
	// {"type":"about:blank","title":"Conflict","status":409,"code":"busy","detail":"Another request is using this resource. This one was not run."}
}

func ExampleStatusCode() {
	fmt.Println(httplock.StatusCode(distlock.ErrBusy), httplock.StatusCode(distlock.ErrUnavailable))
	// Output: 409 503
}

func ExampleMarkFailed() {
	perOrder := httplock.Guard(distlock.New(memlock.New()), keyfunc.Of("order", keyfunc.Query("id")), distlock.Once(time.Hour))
	pay := perOrder(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("declined")
		httplock.MarkFailed(r) // the router writes the status later
	}))

	for range 2 {
		pay.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay?id=7", nil))
	}
	// Output:
	// declined
	// declined
}
