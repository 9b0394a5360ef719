package duration_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/duration"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for want, spellings := range map[time.Duration][]string{
		0:                      {"0", "0s", "PT0S", "P0D", `"0"`},
		500 * time.Millisecond: {"500ms", "500 MS", ".5s", "PT0.5S", "500 millis", "500000µs"},
		5 * time.Minute:        {"5m", "5M", "PT5M", "pt300s", "5 minutes", "5min", "'5m'\r\n", "+5m"},
		90 * time.Minute:       {"1h30m", "1h 30m", "1.5h", "PT1H30M", "1 hour 30 mins"},
		36 * time.Hour:         {"1d12h", "1.5d", "P1DT12H", "1 day 12 hours"},
		14 * 24 * time.Hour:    {"14d", "2w", "P2W", "P14D"},
		-time.Second:           {"-1s", "-PT1S"},
	} {
		for _, text := range spellings {
			if got, err := duration.Parse(text); got != want || err != nil {
				t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
			}
		}
	}
}

func TestWhatCouldMeanTwoThingsIsRefused(t *testing.T) {
	for cause, texts := range map[string][]string{
		"its unit":  {"", "30", "1.5", "1h30", "P1M", "P1Y", "1mo", "1y", "PT", "P", "PT5", "1,500ms", "1 5s", "00:05", "1.2.3s", "--1s", "s", "forever"},
		"292 years": {"106752d", "15251w", "9999999999999999999s", "106751d106751d"},
	} {
		for _, text := range texts {
			if got, err := duration.Parse(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q gave %v, %v; want %q", text, got, err, cause)
			}
		}
	}
}

func TestAWaitMayBeForever(t *testing.T) {
	for text, want := range map[string]time.Duration{"forever": distlock.Forever, `"Forever"`: distlock.Forever, "PT1S": time.Second} {
		if got, err := duration.ParseWait(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	if _, err := duration.ParseWait("infinite"); err == nil || !strings.Contains(err.Error(), "forever") {
		t.Errorf("got %v, want the right spelling", err)
	}
}

func FuzzParseAgreesWithGoAndNeverWraps(f *testing.F) {
	for _, seed := range []string{"1h2m3.5s", "-.5us", "P1W2DT3H", "106751d23h", "5 minutes", "+0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := duration.Parse(text)
		if want, goErr := time.ParseDuration(text); goErr == nil && want != math.MinInt64 && (got != want || err != nil) {
			t.Errorf("%q gave %v, %v; Go reads %v", text, got, err, want)
		}
		if got < 0 && !strings.Contains(text, "-") {
			t.Errorf("%q gave %v", text, got)
		}
	})
}
