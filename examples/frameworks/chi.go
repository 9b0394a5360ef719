package frameworks

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

// ChiRoutes needs no bridge: a guard is chi middleware as it is. It goes in With,
// since a router's Use runs before the path's values are known.
func ChiRoutes(locks *distlock.Locker, buy http.HandlerFunc) http.Handler {
	perProduct := httplock.Guard(locks, keyfunc.Of("stock", keyfunc.Path("id")))
	router := chi.NewRouter()
	router.With(perProduct).Post("/buy/{id}", buy)
	return router
}
