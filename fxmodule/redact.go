package fxmodule

import (
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/distlock/distlock/internal/storeurl"
)

// redactedConfig has a Config's fields and tags, but not the methods that lead here.
type redactedConfig Config

func (c Config) redacted() redactedConfig {
	c.URL = storeurl.Redact(c.URL)
	if c.Password != "" {
		c.Password = storeurl.Mask
	}
	return redactedConfig(c)
}

// String describes c with *** in place of its secrets.
func (c Config) String() string { return fmt.Sprintf("%+v", c.redacted()) }

// GoString is String, for the %#v verb.
func (c Config) GoString() string { return "fxmodule.Config" + c.String() }

// LogValue is String, for log/slog.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

// MarshalText is String, for encoders such as those of XML and TOML.
func (c Config) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// MarshalJSON writes c's fields with *** in place of its secrets.
func (c Config) MarshalJSON() ([]byte, error) { return json.Marshal(c.redacted()) }

// MarshalYAML is MarshalJSON, for YAML.
func (c Config) MarshalYAML() (any, error) { return c.redacted(), nil }
