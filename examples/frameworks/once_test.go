package frameworks

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/memlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

func TestOnceDoesNotRememberAnErrorThatTheRouterAnswers(t *testing.T) {
	guard := httplock.Guard(distlock.New(memlock.New()), keyfunc.Of("order", keyfunc.Path("id")), distlock.Once(time.Hour))

	withEcho := echo.New()
	withEcho.POST("/pay/:id", func(c echo.Context) error {
		if c.QueryParam("card") == "declined" {
			return echo.ErrPaymentRequired
		}
		return nil
	}, Echo(withEcho, guard))

	withGin := gin.New()
	answerErrors := func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			c.Status(http.StatusPaymentRequired)
		}
	}
	withGin.POST("/pay/:id", answerErrors, Gin(guard), func(c *gin.Context) {
		if c.Query("card") == "declined" {
			_ = c.Error(errors.New("the card was declined"))
		}
	})

	for name, router := range map[string]http.Handler{"echo": withEcho, "gin": withGin} {
		for _, click := range []struct {
			card string
			want int
		}{{"declined", http.StatusPaymentRequired}, {"good", http.StatusOK}, {"good", http.StatusConflict}} {
			answer := httptest.NewRecorder()
			router.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/pay/"+name+"?card="+click.card, http.NoBody))
			if answer.Code != click.want {
				t.Errorf("%s answered a %s card with %d, want %d", name, click.card, answer.Code, click.want)
			}
		}
	}
}
