package storeurl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/distlock/distlock/internal/duration"
)

// Take removes a parameter and returns its value, less surrounding spaces. An
// absent parameter gives "", and an empty one is noted as an error.
func (u *URL) Take(name string) string {
	value := strings.TrimSpace(u.Query.Get(name))
	if value == "" && u.Query.Has(name) {
		u.Reject(name, errors.New("it is empty"))
	}
	u.Query.Del(name)
	return value
}

// TakeDuration removes a parameter that holds a duration.
func (u *URL) TakeDuration(name string, fallback time.Duration) time.Duration {
	text := u.Take(name)
	if text == "" {
		return fallback
	}
	d, err := duration.Parse(text)
	if err != nil {
		u.Reject(name, err)
		return fallback
	}
	return d
}

// TakeTLS removes tls_ca, tls_cert and tls_key, which name PEM files. Unless the
// scheme is secure it returns nil, and those parameters are an error.
func (u *URL) TakeTLS(secure bool) *tls.Config {
	ca, cert, key := u.Take("tls_ca"), u.Take("tls_cert"), u.Take("tls_key")
	if !secure {
		if ca+cert+key != "" {
			u.Reject("tls_ca, tls_cert or tls_key", fmt.Errorf("%s:// does not use TLS", u.Scheme))
		}
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(ca); err != nil { // the operator names the file
			u.Reject("tls_ca", err)
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			u.Reject("tls_ca", fmt.Errorf("%q holds no PEM certificate", ca))
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			u.Reject("tls_cert or tls_key", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// Reject notes why a parameter's value is bad, for Err and Finish to report.
func (u *URL) Reject(name string, why error) {
	if u.err == nil {
		u.err = fmt.Errorf("bad parameter %s: %w", name, why)
	}
}

// Err returns the first bad parameter.
func (u *URL) Err() error { return u.err }

// Finish returns the first bad parameter, or else one that nobody took.
func (u *URL) Finish() error {
	if u.err == nil && len(u.Query) > 0 {
		return fmt.Errorf("unknown parameter %q for %s://", slices.Min(slices.Collect(maps.Keys(u.Query))), u.Scheme)
	}
	return u.err
}
