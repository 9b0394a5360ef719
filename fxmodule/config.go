package fxmodule

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/duration"
	"github.com/distlock/distlock/internal/storeurl"
)

// Config says where the locks are kept. It can be a section of the application's
// own YAML or JSON configuration. Printing or logging it shows no password.
type Config struct {
	// URL is the store's, as backends.Open takes it. It has no default.
	URL string `env:"DISTLOCK_URL" json:"url" yaml:"url"`

	// Password is for keeping the secret out of the URL. It needs no escaping.
	Password string `env:"DISTLOCK_PASSWORD" json:"password" yaml:"password"`

	// Wait is how long a call waits unless it says otherwise: a duration such as
	// "500ms", "0" for one attempt, or "forever". Empty means 3 s.
	Wait string `env:"DISTLOCK_WAIT" json:"wait" yaml:"wait"`

	// MaxWaiters limits the callers that wait for one key. Zero means 65,536.
	MaxWaiters int `env:"DISTLOCK_MAX_WAITERS" json:"max_waiters" yaml:"max_waiters"`
}

// ConfigFromEnv reads DISTLOCK_URL, DISTLOCK_PASSWORD, DISTLOCK_WAIT and
// DISTLOCK_MAX_WAITERS.
func ConfigFromEnv() (Config, error) {
	config, err := env.ParseAs[Config]()
	if err != nil {
		return Config{}, fmt.Errorf("distlock: bad DISTLOCK_ variable: %w", err)
	}
	return config, nil
}

// String describes c without its secrets.
func (c Config) String() string {
	store := "(no valid URL)"
	if u, err := storeurl.Parse(c.URL); err == nil {
		store = u.Scheme + "://" + strings.ReplaceAll(strings.Join(u.Hosts("-"), ","), ":-", "") + u.Path
	}
	return fmt.Sprintf("{URL:%s Wait:%s MaxWaiters:%d}", store, c.Wait, c.MaxWaiters)
}

// GoString is String, for the %#v verb.
func (c Config) GoString() string { return "fxmodule.Config" + c.String() }

// LogValue is String, for log/slog.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

// fullURL returns the URL with the password in it.
func (c Config) fullURL() (string, error) {
	if strings.TrimSpace(c.URL) == "" {
		return "", errors.New("distlock: the Config has no URL: set it, or DISTLOCK_URL, to one such as redis://localhost:6379, or to mem:// for a single process")
	}
	u, err := storeurl.Parse(c.URL)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %w", storeurl.ErrBad, err)
	case c.Password == "" || c.Password == u.Password:
		return c.URL, nil
	case u.Password != "":
		return "", errors.New("distlock: the Config has one password in its URL and another in Password")
	}
	_, rest, _ := strings.Cut(c.URL, "://")
	rest = rest[strings.LastIndexByte(rest, '@')+1:] // Parse allows none after the hosts
	return u.Scheme + "://" + url.UserPassword(u.User, c.Password).String() + "@" + rest, nil
}

// newLocker returns as errors what distlock.New would panic at.
func (c Config) newLocker(backend distlock.Backend, logger *slog.Logger, observer distlock.Observer) (*distlock.Locker, error) {
	opts := []distlock.LockerOption{distlock.Logger(logger), distlock.Observe(observer)}
	if text := strings.TrimSpace(c.Wait); text != "" {
		wait, err := parseWait(text)
		if err != nil {
			return nil, fmt.Errorf("distlock: bad wait in the Config: %w", err)
		}
		opts = append(opts, distlock.DefaultWait(wait))
	}
	switch {
	case c.MaxWaiters < 0:
		return nil, fmt.Errorf("distlock: bad max_waiters in the Config: %d is negative", c.MaxWaiters)
	case c.MaxWaiters > 0:
		opts = append(opts, distlock.MaxWaiters(c.MaxWaiters))
	}
	return distlock.New(backend, opts...), nil
}

func parseWait(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return distlock.Forever, nil
	}
	wait, err := duration.Parse(text)
	if err != nil {
		return 0, err
	}
	return wait, distlock.CheckOptions(distlock.Wait(wait))
}
