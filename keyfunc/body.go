package keyfunc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// MaxBody is the most bytes of a request's body that a selector reads.
const MaxBody = 1 << 20

// Body returns the request's body, and replaces r.Body so that the handler can
// still read all of it. Later calls share the bytes, which must not be changed.
// It is for writing a [Value] for another format than JSON or a form.
//
// Past [MaxBody], or the limit of an [http.MaxBytesReader], the error is an
// [*http.MaxBytesError].
func Body(r *http.Request) ([]byte, error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	if read, ok := r.Body.(*readBody); ok {
		return read.Bytes(), nil
	}
	if r.ContentLength > MaxBody {
		return nil, bodyError{&http.MaxBytesError{Limit: MaxBody}}
	}
	data, err := readAll(r)
	if err == nil && len(data) > MaxBody {
		err = &http.MaxBytesError{Limit: MaxBody}
	}
	if err != nil {
		r.Body = partlyReadBody{io.MultiReader(bytes.NewReader(data), r.Body), r.Body}
		return nil, bodyError{err}
	}
	r.Body = &readBody{*bytes.NewBuffer(data), r.Body}
	return data, nil
}

// readAll reads up to a byte past MaxBody. A modest declared length sizes the
// buffer, but is only a hint: middleware may have inflated the body.
func readAll(r *http.Request) ([]byte, error) {
	const modest = 128 << 10 // what a client can make us allocate without sending it
	var head []byte
	if 0 < r.ContentLength && r.ContentLength <= modest {
		head = make([]byte, r.ContentLength+1)
		for n := 0; n < len(head); {
			more, err := r.Body.Read(head[n:])
			if n += more; errors.Is(err, io.EOF) {
				return head[:n], nil
			} else if err != nil {
				return head[:n], err
			}
		}
	}
	return io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(head), r.Body), MaxBody+1))
}

type readBody struct {
	bytes.Buffer
	io.Closer
}

type partlyReadBody struct {
	io.Reader
	io.Closer
}

// bodyError keeps its cause out of its text, which goes to the client: a network
// error names the server's own address.
type bodyError struct{ cause error }

func (e bodyError) Unwrap() error { return e.cause }

func (e bodyError) Error() string {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](e.cause); ok {
		return fmt.Sprintf("the body is over the limit of %d bytes", tooLarge.Limit)
	}
	return "the body could not be read to its end"
}
