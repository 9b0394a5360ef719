package fxmodule

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/duration"
	"github.com/distlock/distlock/internal/storeurl"
)

// Config says where the locks are kept. It can be a section of the application's
// own YAML or JSON configuration.
//
// Printing, logging or encoding it shows no password, with one exception: package fmt
// calls no method of a value in an unexported field, and prints its strings as they
// are. In a struct that may be printed, export the field that has the Config.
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

	// ShowValues is the scopes, with commas between them, whose keys are shown with
	// their values, as by distlock.ShowValues.
	ShowValues string `env:"DISTLOCK_SHOW_VALUES" json:"show_values" yaml:"show_values"`

	// LongHold is how long a call may hold its lock before that is logged: a duration
	// or "forever". Empty means a minute.
	LongHold string `env:"DISTLOCK_LONG_HOLD" json:"long_hold" yaml:"long_hold"`
}

// ConfigFromEnv reads DISTLOCK_URL, DISTLOCK_PASSWORD, DISTLOCK_WAIT,
// DISTLOCK_MAX_WAITERS, DISTLOCK_SHOW_VALUES and DISTLOCK_LONG_HOLD.
func ConfigFromEnv() (Config, error) {
	config, err := env.ParseAs[Config]()
	if err != nil {
		return Config{}, fmt.Errorf("distlock: bad DISTLOCK_ variable: %w", err)
	}
	return config, nil
}

// fullURL returns the URL with the password in it.
func (c Config) fullURL() (string, error) {
	if strings.TrimSpace(c.URL) == "" {
		return "", errors.New("distlock: the Config has no URL: set it, or DISTLOCK_URL, to one such as redis://localhost:6379, or to mem:// for a single process")
	}
	return storeurl.WithPassword(c.URL, c.Password)
}

// newLocker returns as errors what distlock.New would panic at.
func (c Config) newLocker(backend distlock.Backend, logger *slog.Logger, observer distlock.Observer) (*distlock.Locker, error) {
	opts := []distlock.LockerOption{distlock.Logger(logger), distlock.Observe(observer)}
	for _, s := range c.settings() {
		if err := cmp.Or(s.parseErr, distlock.CheckLockerOptions(s.option)); err != nil {
			return nil, fmt.Errorf("distlock: bad %s in the Config: %w", s.field, err)
		}
		opts = append(opts, s.option)
	}
	return distlock.New(backend, opts...), nil
}

// setting is a field of a Config as an option of the Locker, yet to be checked.
type setting struct {
	field    string
	option   distlock.LockerOption
	parseErr error
}

// settings leaves out the fields that are empty.
func (c Config) settings() (all []setting) {
	if strings.TrimSpace(c.Wait) != "" {
		wait, err := duration.ParseWait(c.Wait)
		all = append(all, setting{"wait", distlock.DefaultWait(wait), err})
	}
	if c.MaxWaiters != 0 {
		all = append(all, setting{"max_waiters", distlock.MaxWaiters(c.MaxWaiters), nil})
	}
	for scope := range strings.FieldsSeq(strings.ReplaceAll(c.ShowValues, ",", " ")) {
		all = append(all, setting{"show_values", distlock.ShowValues(distlock.Scope(scope)), nil})
	}
	if strings.TrimSpace(c.LongHold) != "" {
		longHold, err := duration.ParseWait(c.LongHold)
		all = append(all, setting{"long_hold", distlock.LongHold(longHold), err})
	}
	return all
}
