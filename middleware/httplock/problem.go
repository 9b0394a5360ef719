package httplock

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/internal/fault"
	"github.com/distlock/distlock/middleware/internal/request"
)

// problem is an RFC 9457 document. Its type is about:blank, so its title is the
// status's own, and Code tells apart the outcomes that share a status.
type problem struct {
	Type   string     `json:"type"`
	Title  string     `json:"title"`
	Status int        `json:"status"`
	Code   fault.Kind `json:"code"`
	Detail string     `json:"detail"`
}

// StatusCode returns the HTTP status for an error from a Locker:
//
//	400  the key is invalid
//	413  the key is in a body that is over the limit
//	409  the lock is busy, or one that a nested call needed; or, under Once, the
//	     request must not be sent again
//	503  the store is down, the Locker is shut down, or the request's context ended
//	500  the lock was lost while the handler ran, a nested call found no store, the
//	     store refuses to lock, or the program has a mistake
//
// Busy is not a 5xx, or one hot product could get healthy instances ejected by a
// proxy. What has run, or will fail again, is not a 503, which proxies retry.
func StatusCode(err error) int { return problemFor(err).Status }

// WriteError answers with [StatusCode] and an RFC 9457 problem document, and with
// Retry-After if the request was not run and waiting may help. Only an invalid
// key's reason is quoted: no other error's text reaches the client.
//
// A guarded handler may pass it the error of a call that it made itself. If r's
// context holds a lock, the handler has begun, and the client is not told to retry.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	if isNestedRefusal(r, err) {
		err = &distlock.NestedError{Refusal: err}
	}
	p := problemFor(err)
	h := w.Header()
	h.Del("Content-Length")
	h.Set("Content-Type", "application/problem+json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	switch p.Code {
	case fault.Busy, fault.Unavailable:
		h.Set("Retry-After", "1")
	case fault.ShuttingDown:
		h.Set("Connection", "close") // so that a retry can reach another instance
	default:
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // it fails only if the client has gone
}

// guardError marks a guard's own refusal. Its handler has not run, even though an
// outer guard may hold a lock for the request.
type guardError struct{ error }

func (e guardError) Unwrap() error { return e.error }

func isNestedRefusal(r *http.Request, err error) bool {
	if _, isGuards := errors.AsType[guardError](err); isGuards || r == nil {
		return false
	}
	return fault.KindOf(err).RanNothing() && request.HasBegun(r.Context())
}

func problemFor(err error) problem {
	p := problem{Type: "about:blank", Code: fault.KindOf(err)}
	if _, isOwn := errors.AsType[handlerError](err); isOwn {
		p.Code = fault.Other
	}
	switch p.Code {
	case fault.InvalidKey:
		p.Status, p.Detail = http.StatusBadRequest, fault.Reason(err)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			p.Status, p.Code = http.StatusRequestEntityTooLarge, "too_large"
		}
	case fault.Busy:
		p.Status, p.Detail = http.StatusConflict, "Another request is using this resource. This one was not run."
	case fault.NestedBusy:
		p.Status, p.Detail = http.StatusConflict, "Another request is using a resource that this one needed after it had begun. Part of it may have taken effect."
	case fault.Duplicate:
		p.Status, p.Detail = http.StatusConflict, "The same request has already succeeded. This one was not run."
	case fault.NestedDuplicate:
		p.Status, p.Detail = http.StatusConflict, "A step of this request has already succeeded, and was not run again. Other steps may have taken effect."
	case fault.NotRecorded:
		p.Status, p.Detail = http.StatusConflict, "The request, or a step of it, has taken effect. Do not send it again, since a duplicate may not be refused."
	case fault.Unavailable:
		p.Status, p.Detail = http.StatusServiceUnavailable, "The lock service is unavailable. The request was not run."
	case fault.ShuttingDown:
		p.Status, p.Detail = http.StatusServiceUnavailable, "This instance is shutting down. The request was not run, and another instance can take it."
	case fault.Canceled:
		p.Status, p.Detail = http.StatusServiceUnavailable, "The request was canceled or timed out."
	case fault.Refused:
		p.Status, p.Detail = http.StatusInternalServerError, "The lock service refuses this server. The request was not run, and trying again will not help."
	case fault.NestedUnavailable:
		p.Status, p.Detail = http.StatusInternalServerError, "The lock service was unavailable after the request had begun. Part of it may have taken effect."
	case fault.Lost:
		p.Status, p.Detail = http.StatusInternalServerError, "The lock was lost while the request ran, so it may or may not have taken effect."
	default:
		p.Code = fault.Mistake
		p.Status, p.Detail = http.StatusInternalServerError, "The server could not handle the request."
	}
	p.Title = http.StatusText(p.Status)
	return p
}
