package frameworks

import (
	"context"
	"net/http"
	"net/url"

	"github.com/distlock/distlock/keyfunc"
)

// DecodedPath is keyfunc.Path for chi and echo v4. They leave a path's escapes in
// its values, so that /buy/a%40b and /buy/a@b would take different locks.
func DecodedPath(name string) keyfunc.Value[*http.Request] {
	path := keyfunc.Path(name)
	return func(ctx context.Context, r *http.Request) (any, error) {
		value, err := path(ctx, r)
		if err != nil || r.URL.RawPath == "" { // with no RawPath, they route by the decoded path
			return value, err
		}
		return url.PathUnescape(r.PathValue(name))
	}
}
