package frameworks

import (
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
		request, writer, admitted := c.Request, c.Writer, false
		for _, param := range c.Params {
			request.SetPathValue(param.Key, param.Value)
		}
		defer func() { c.Request, c.Writer = request, writer }()
		guard(http.HandlerFunc(func(w http.ResponseWriter, locked *http.Request) {
			held := &ginWriter{ResponseWriter: writer, guarded: w}
			c.Request, c.Writer, admitted = locked, held, true
			c.Next()
			held.WriteHeaderNow()
		})).ServeHTTP(writer, request)
		if !admitted {
			c.Abort() // or gin would go on to the handler
		}
	}
}

// ginWriter sends the answer through the guard, which withdraws a success if the
// lock was lost. The status stays with gin's writer until the answer begins.
type ginWriter struct {
	gin.ResponseWriter
	guarded http.ResponseWriter
	written bool
}

func (w *ginWriter) Written() bool { return w.written }

func (w *ginWriter) WriteHeaderNow() {
	w.written = true
	w.guarded.WriteHeader(w.Status())
}

func (w *ginWriter) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	return w.guarded.Write(p)
}

func (w *ginWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *ginWriter) Flush() {
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.guarded).Flush()
}
