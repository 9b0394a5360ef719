package frameworks

import (
	"bufio"
	"context"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

// GinRoutes guards a route. The lock is in c.Request.Context().
func GinRoutes(locks *distlock.Locker, buy gin.HandlerFunc) http.Handler {
	perProduct := httplock.Guard(locks, keyfunc.Of("stock", keyfunc.Path("id")))
	router := gin.New()
	router.ContextWithFallback = true // or c, used as a context, would not hold the lock
	router.POST("/buy/:id", Gin(perProduct), buy)
	return router
}

// Gin turns a guard into gin middleware.
func Gin(guard func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		request, writer := c.Request, c.Writer
		for _, param := range c.Params {
			request.SetPathValue(param.Key, param.Value)
		}
		defer func() { c.Request, c.Writer = request, writer }()
		var held *ginWriter
		guard(http.HandlerFunc(func(w http.ResponseWriter, locked *http.Request) {
			held = &ginWriter{ResponseWriter: writer, guarded: w}
			c.Request, c.Writer = locked, held
			earlierErrors := len(c.Errors)
			c.Next()
			if len(c.Errors) > earlierErrors && !held.written && held.Status() == http.StatusOK {
				httplock.MarkFailed(locked) // outer middleware is to answer, and Once would see a 200
			}
			w.WriteHeader(held.Status()) // c.Status alone does not tell the guard
		})).ServeHTTP(writer, request)
		switch {
		case held == nil:
			c.Abort() // or gin would go on to the handler
		case held.written:
			writer.WriteHeaderNow() // or outer middleware could replace a status with no body
		}
	}
}

// GinBound guards a handler that uses gin's binders. They choose among the path, the
// query and the body, so the input is bound once, and the lock is for the very value
// that the handler is given.
func GinBound[T any](locks *distlock.Locker, bind func(*gin.Context, any) error, key distlock.KeyFunc[T],
	handle func(*gin.Context, T), opts ...distlock.Option,
) gin.HandlersChain {
	type inputKey struct{}
	inputOf := func(r *http.Request) T {
		input, _ := r.Context().Value(inputKey{}).(T)
		return input
	}
	return gin.HandlersChain{
		func(c *gin.Context) {
			var input T
			if err := bind(c, &input); err != nil {
				_ = c.AbortWithError(http.StatusBadRequest, err).SetType(gin.ErrorTypeBind)
				return
			}
			c.Request = c.Request.WithContext(context.WithValue(c.Request.Context(), inputKey{}, input))
		},
		Gin(httplock.Guard(locks, func(ctx context.Context, r *http.Request) distlock.Key { return key(ctx, inputOf(r)) }, opts...)),
		func(c *gin.Context) { handle(c, inputOf(c.Request)) },
	}
}

// ginWriter sends the answer through the guard, which withdraws a success if the
// lock was lost. The status stays with gin's writer until the answer begins.
type ginWriter struct {
	gin.ResponseWriter
	guarded http.ResponseWriter
	written bool
	size    int
}

func (w *ginWriter) Unwrap() http.ResponseWriter { return w.guarded }
func (w *ginWriter) Written() bool               { return w.written }

func (w *ginWriter) Size() int {
	if !w.written {
		return -1
	}
	return w.size
}

func (w *ginWriter) WriteHeader(status int) {
	if !w.written {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *ginWriter) WriteHeaderNow() {
	w.written = true
	w.guarded.WriteHeader(w.Status())
}

func (w *ginWriter) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.guarded.Write(p)
	w.size += n
	return n, err
}

func (w *ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }
func (w *ginWriter) Flush()                            { _ = w.FlushError() }

func (w *ginWriter) FlushError() error {
	w.WriteHeaderNow()
	return http.NewResponseController(w.guarded).Flush()
}

// Hijack first sends a status that was written, such as a WebSocket's 101. gin's own
// writer would keep it until the next write, which never comes.
func (w *ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.written {
		if err := w.FlushError(); err != nil {
			return nil, nil, err
		}
	}
	conn, buffered, err := http.NewResponseController(w.guarded).Hijack()
	w.written = w.written || err == nil
	return conn, buffered, err
}
