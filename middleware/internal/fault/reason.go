package fault

import (
	"errors"
	"fmt"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/keyenc"
)

// Reason returns what a client is told of an error of the Kind InvalidKey. It has no
// Go type in it, and nothing that a service has wrapped around the Key's own error.
func Reason(err error) string {
	if errors.Is(err, keyenc.ErrUnfit) {
		return distlock.ErrInvalidKey.Error() + ": a value is malformed, or of a kind that cannot name a lock, such as a float, an object or a list"
	}
	for wrapsAReason(err) {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%.400s", err)
}

func wrapsAReason(err error) bool {
	inner := errors.Unwrap(err)
	return errors.Is(inner, distlock.ErrInvalidKey) && inner != distlock.ErrInvalidKey //nolint:errorlint // the bare error gives no reason
}
