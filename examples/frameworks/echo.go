package frameworks

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

// EchoRoutes guards a route. The lock is in c.Request().Context().
func EchoRoutes(locks *distlock.Locker, buy echo.HandlerFunc) http.Handler {
	perProduct := httplock.Guard(locks, keyfunc.Of("stock", keyfunc.Path("id")))
	router := echo.New()
	router.POST("/buy/:id", buy, Echo(perProduct))
	return router
}

// Echo turns a guard into middleware for echo v4. Unlike echo.WrapMiddleware it
// fills in the path's values, and puts the response back for the error handler.
func Echo(guard func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			request, response := c.Request(), c.Response()
			for _, name := range c.ParamNames() {
				request.SetPathValue(name, c.Param(name))
			}
			defer c.SetRequest(request)
			defer c.SetResponse(response)
			guard(http.HandlerFunc(func(w http.ResponseWriter, locked *http.Request) {
				c.SetRequest(locked)
				c.SetResponse(echo.NewResponse(w, c.Echo()))
				err = next(c)
			})).ServeHTTP(response, request)
			return err
		}
	}
}
