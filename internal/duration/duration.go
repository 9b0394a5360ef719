// Package duration reads durations as people type them in URLs, flags and
// configuration.
package duration

import (
	"fmt"
	"strings"
	"time"
)

// Parse is time.ParseDuration, ignoring letter case and spaces. A bare number
// other than 0 is refused, since Java would mean milliseconds and a shell
// seconds.
func Parse(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration: write a number and its unit, as in 500ms, 3s or 1m", text)
	}
	return d, nil
}
