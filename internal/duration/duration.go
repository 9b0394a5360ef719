// Package duration reads durations as people type them in URLs, flags and
// configuration.
package duration

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// forever is distlock.Forever. The stores import this package, and not that one.
const forever = time.Duration(math.MaxInt64)

const day = 24 * time.Hour

var (
	term = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(\pL+)\s*`)
	// iso is ISO 8601 without years and months, which have no one length. Each
	// group is a term.
	iso = regexp.MustCompile(`^p([\d.]+w)?([\d.]+d)?(?:t([\d.]+h)?([\d.]+m)?([\d.]+s)?)?$`)
)

// Parse reads Go's 1h30m, Spring's 1d, Java's PT5M and words such as "5 minutes",
// in any letter case, and within quotes. A day is 24 hours. A bare number other
// than 0 is refused, since Java would mean milliseconds and a shell seconds.
func Parse(text string) (time.Duration, error) {
	terms, negative := strings.CutPrefix(clean(text), "-")
	if !negative {
		terms = strings.TrimPrefix(terms, "+")
	}
	if terms == "0" {
		return 0, nil
	}
	terms = iso.ReplaceAllString(terms, "$1$2$3$4$5")

	var total time.Duration
	for {
		match := term.FindStringSubmatch(terms)
		if match == nil || unit(match[2]) == 0 {
			return 0, fmt.Errorf("%.80q is not a duration: write a number and its unit, as in 500ms, 1.5s, 5m, 2h or 1d", text)
		}
		d, fits := multiply(match[1], unit(match[2]))
		if !fits || d > forever-total {
			return 0, fmt.Errorf("%.80q is over the longest duration, of 292 years", text)
		}
		total += d
		if terms = terms[len(match[0]):]; terms == "" {
			break
		}
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

// ParseWait is Parse for a wait, which may also be "forever".
func ParseWait(text string) (time.Duration, error) {
	if clean(text) == "forever" {
		return forever, nil
	}
	d, err := Parse(text)
	if err != nil {
		return 0, fmt.Errorf("%w; a wait can also be 0 or forever", err)
	}
	return d, nil
}

// clean drops quotes too, which docker's --env-file leaves on a value.
func clean(text string) string {
	return strings.ToLower(strings.TrimSpace(strings.Trim(strings.TrimSpace(text), `"'`)))
}

// unit returns 0 for a word that is not one.
func unit(word string) time.Duration {
	switch word {
	case "ns", "nanos", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "micros", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "msec", "msecs", "millis", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// multiply leaves the decimal arithmetic to package time, whose largest unit is the hour.
func multiply(number string, unit time.Duration) (d time.Duration, fits bool) {
	symbols := map[time.Duration]string{time.Nanosecond: "ns", time.Microsecond: "us", time.Millisecond: "ms", time.Second: "s", time.Minute: "m", time.Hour: "h"}
	base := min(unit, time.Hour)
	d, err := time.ParseDuration(number + symbols[base])
	factor := int64(unit / base)
	return time.Duration(int64(d) * factor), err == nil && int64(d) <= math.MaxInt64/factor
}
