package httplock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/distlock/distlock/keyfunc"
)

// This file keeps a request that has queued from running with nobody to hear it.

// readSmallBody reads a body of up to keyfunc.MaxBody, and leaves it in r. A slow
// upload then holds no lock, and a client that leaves the queue is noticed: on
// HTTP/1.1 the server watches the connection only once the body has been read.
//
// HTTP/2 reports a departure by itself, so a body of unknown length is left to
// stream there.
func readSmallBody(r *http.Request) error {
	isSmall := 0 < r.ContentLength && r.ContentLength <= keyfunc.MaxBody
	isChunked := r.ContentLength < 0 && r.ProtoMajor == 1
	if !isSmall && !isChunked {
		return nil
	}
	if _, err := keyfunc.Body(r); err != nil && !isLeftToHandler(err) {
		return err
	}
	return nil
}

// isLeftToHandler reports whether a body is unread only because it has proved
// large, or because middleware outside the guard has closed it.
func isLeftToHandler(err error) bool {
	tooLarge, ok := errors.AsType[*http.MaxBytesError](err)
	return ok && tooLarge.Limit == keyfunc.MaxBody || errors.Is(err, http.ErrBodyReadAfterClose)
}

// writeTimeout is the server's WriteTimeout, which runs while a request queues. On
// HTTP/1.1 its end does not end the request's context.
type writeTimeout struct {
	length time.Duration // zero if the server has none
	start  time.Time
}

func startWriteTimeout(r *http.Request) writeTimeout {
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil || server.WriteTimeout <= 0 {
		return writeTimeout{}
	}
	return writeTimeout{length: server.WriteTimeout, start: time.Now()}
}

// restart gives back the time that the queue took. It fails if the time is up and
// w cannot be given more.
//
// A short wait is let go, since a deadline cannot be read: restarting would replace
// one that middleware outside the guard has set.
func (t writeTimeout) restart(w http.ResponseWriter) error {
	if t.length == 0 {
		return nil
	}
	waited := time.Since(t.start)
	if waited < t.length/10 {
		return nil
	}
	err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(t.length))
	if err != nil && waited >= t.length {
		return fmt.Errorf("distlock: the server's WriteTimeout passed in the queue: %w", context.DeadlineExceeded)
	}
	return nil
}
