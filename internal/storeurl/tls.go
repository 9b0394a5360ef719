package storeurl

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"sync"
)

// TLSFiles are the PEM files that a URL names. Tools such as cert-manager renew
// them in place, so a store asks for a Config at every connection.
//
// One long-lived tls.Config could not do that. New authorities would need its
// VerifyConnection hook, which is not told the address when that is an IP, and so
// could not check that the certificate is this server's.
type TLSFiles struct {
	// SkipVerify accepts any server. Set it before the first connection.
	SkipVerify bool

	caPath, certPath, keyPath string

	mu          sync.Mutex
	authorities *x509.CertPool    // as last read whole; nil for the system's
	identity    []tls.Certificate // likewise; nil for none
}

// TakeTLSFiles removes tls_ca, tls_cert and tls_key, and checks the files. Unless
// the scheme is secure it returns nil, and those parameters are an error.
func (u *URL) TakeTLSFiles(secure bool) *TLSFiles {
	f := &TLSFiles{caPath: u.Take("tls_ca"), certPath: u.Take("tls_cert"), keyPath: u.Take("tls_key")}
	if !secure {
		if f.caPath+f.certPath+f.keyPath != "" {
			u.Reject("tls_ca, tls_cert or tls_key", fmt.Errorf("%s:// does not use TLS", u.Scheme))
		}
		return nil
	}
	if err := f.readAuthorities(); err != nil {
		u.Reject("tls_ca", err)
	}
	if err := f.readIdentity(); err != nil {
		u.Reject("tls_cert or tls_key", err)
	}
	return f
}

// Config returns a new configuration from the files as they are now, or nil if f is.
func (f *TLSFiles) Config() *tls.Config {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// In the middle of a renewal a file may be missing, cut short, or not yet the
	// other's match. What was read before then serves for this connection.
	_ = f.readAuthorities()
	_ = f.readIdentity()
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		RootCAs:            f.authorities,
		Certificates:       f.identity,
		InsecureSkipVerify: f.SkipVerify, //nolint:gosec // only if the URL asks for it
	}
}

func (f *TLSFiles) readAuthorities() error {
	if f.caPath == "" {
		return nil
	}
	text, err := readPEM(f.caPath)
	if err != nil {
		return err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return fmt.Errorf("%q holds no PEM certificate", f.caPath)
	}
	f.authorities = pool
	return nil
}

func (f *TLSFiles) readIdentity() error {
	if f.certPath == "" && f.keyPath == "" {
		return nil
	}
	if f.certPath == "" || f.keyPath == "" {
		return errors.New("give both, even if they are one file")
	}
	cert, certErr := readPEM(f.certPath)
	key, keyErr := readPEM(f.keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return err
	}
	f.identity = []tls.Certificate{pair}
	return nil
}

// readPEM refuses a file that ends inside a block, of which the standard library
// would take the blocks before it: part of a chain, or some of the authorities.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	if last := bytes.LastIndex(text, []byte("-----BEGIN")); last >= 0 {
		if block, _ := pem.Decode(text[last:]); block == nil {
			return nil, fmt.Errorf("%q ends in the middle of a PEM block", path)
		}
	}
	return text, nil
}
