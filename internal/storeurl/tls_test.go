package storeurl_test

import (
	"crypto/tls"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/distlock/distlock/internal/storeurl"
	"github.com/distlock/distlock/internal/testserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func takeFiles(ca, cert, key string) (*storeurl.TLSFiles, error) {
	u := must(storeurl.Parse("rediss://host"))
	u.Query = url.Values{}
	for name, path := range map[string]string{"tls_ca": ca, "tls_cert": cert, "tls_key": key} {
		if path != "" {
			u.Query.Set(name, path)
		}
	}
	return u.TakeTLSFiles(true), u.Finish()
}

func TestARenewalCountsOnlyOnceItIsWhole(t *testing.T) {
	t.Parallel()
	old, renewed := must(testserver.WriteCerts(t.TempDir())), must(testserver.WriteCerts(t.TempDir()))
	files := must(takeFiles(old.CAFile, old.CertFile, old.KeyFile))
	ca, cert, key := must(os.ReadFile(renewed.CAFile)), must(os.ReadFile(renewed.CertFile)), must(os.ReadFile(renewed.KeyFile))
	before, after := old.ClientConfig(), renewed.ClientConfig()
	for _, step := range []struct {
		what, path            string
		content               []byte // nil removes the file
		authorities, identity *tls.Config
	}{
		{"no authorities", old.CAFile, nil, before, before},
		{"empty authorities", old.CAFile, []byte{}, before, before},
		{"one authority and a half", old.CAFile, slices.Concat(ca, ca[:100]), before, before},
		{"new authorities", old.CAFile, ca, after, before},
		{"a certificate without its key", old.CertFile, cert, after, before},
		{"half a key", old.KeyFile, key[:100], after, before},
		{"half a chain", old.CertFile, slices.Concat(cert, ca[:100]), after, before},
		{"its key", old.KeyFile, key, after, before},
		{"the whole chain", old.CertFile, slices.Concat(cert, ca), after, after},
		{"no key", old.KeyFile, nil, after, after},
	} {
		err := os.WriteFile(step.path, step.content, 0o600)
		if step.content == nil {
			err = os.Remove(step.path)
		}
		if err != nil {
			t.Fatal(err)
		}
		got := files.Config()
		if !got.RootCAs.Equal(step.authorities.RootCAs) {
			t.Errorf("after %s, the authorities are the wrong ones", step.what)
		}
		if !got.Certificates[0].Leaf.Equal(step.identity.Certificates[0].Leaf) {
			t.Errorf("after %s, the certificate is the wrong one", step.what)
		}
	}
}

func TestBadFilesAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	one, other := must(testserver.WriteCerts(t.TempDir())), must(testserver.WriteCerts(t.TempDir()))
	for want, paths := range map[string][3]string{
		"missing.pem":        {"missing.pem"},
		"no PEM certificate": {one.KeyFile},
		"give both":          {"", one.CertFile},
		"does not match":     {"", one.CertFile, other.KeyFile},
	} {
		if _, err := takeFiles(paths[0], paths[1], paths[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
