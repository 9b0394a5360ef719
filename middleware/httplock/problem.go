package httplock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/internal/fault"
)

// problem is an RFC 9457 document. Its type is about:blank, so its title is the
// status's own, and Code tells apart the outcomes that share a status.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`

	retry bool
}

// StatusCode returns the HTTP status for an error from a Locker:
//
//	400  the key is invalid
//	413  the key is in a body that is over the limit
//	409  the lock is busy
//	503  the store is down, the Locker is shut down, or the request's context ended
//	500  the lock was lost while the handler ran, or the program has a mistake
//
// Busy is not a 5xx, or one hot product could get healthy instances ejected by a
// proxy.
func StatusCode(err error) int { return problemFor(err).Status }

// WriteError answers with [StatusCode] and an RFC 9457 problem document, and with
// Retry-After if the lock is busy or its store is down. Only an invalid key's
// reason is quoted: no other error's text reaches the client.
func WriteError(w http.ResponseWriter, _ *http.Request, err error) {
	p := problemFor(err)
	p.Type, p.Title = "about:blank", http.StatusText(p.Status)
	h := w.Header()
	h.Del("Content-Length")
	h.Set("Content-Type", "application/problem+json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if p.retry {
		h.Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // it fails only if the client has gone
}

func problemFor(err error) problem {
	switch {
	case errors.Is(err, distlock.ErrLost):
		return problem{Status: http.StatusInternalServerError, Code: "lost",
			Detail: "The lock was lost while the request ran, so it may or may not have taken effect."}
	case fault.IsMistake(err):
	case errors.Is(err, distlock.ErrInvalidKey):
		p := problem{Status: http.StatusBadRequest, Code: "invalid_key", Detail: fmt.Sprintf("%.400s", err)}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			p.Status, p.Code = http.StatusRequestEntityTooLarge, "too_large"
		}
		return p
	case errors.Is(err, distlock.ErrBusy):
		return problem{Status: http.StatusConflict, Code: "busy", retry: true,
			Detail: "Another request is using this resource. This one was not run."}
	case errors.Is(err, distlock.ErrUnavailable):
		return problem{Status: http.StatusServiceUnavailable, Code: "unavailable", retry: true,
			Detail: "The lock service is unavailable. The request was not run."}
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return problem{Status: http.StatusServiceUnavailable, Code: "canceled",
			Detail: "The request was canceled or timed out."}
	}
	return problem{Status: http.StatusInternalServerError, Code: "internal", Detail: "The server could not handle the request."}
}
