package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Certs is a throwaway authority and one certificate from it, for localhost,
// which servers and clients both present.
type Certs struct {
	CAFile, CertFile, KeyFile string

	bundleFile string // key and certificate together, as ZooKeeper reads them
	client     *tls.Config
}

// WriteCerts makes a new authority and certificate, as PEM files in dir.
func WriteCerts(dir string) (*Certs, error) {
	ca, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "distlock test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	leaf, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	if err != nil {
		return nil, err
	}

	c := &Certs{
		CAFile:     filepath.Join(dir, "ca.pem"),
		CertFile:   filepath.Join(dir, "cert.pem"),
		KeyFile:    filepath.Join(dir, "key.pem"),
		bundleFile: filepath.Join(dir, "bundle.pem"),
		client:     &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{*leaf}, ServerName: "localhost"},
	}
	c.client.RootCAs.AddCert(ca.Leaf)
	certPEM, keyPEM := encode("CERTIFICATE", leaf.Leaf.Raw), encode("PRIVATE KEY", key)
	return c, errors.Join(
		os.WriteFile(c.CAFile, encode("CERTIFICATE", ca.Leaf.Raw), 0o600),
		os.WriteFile(c.CertFile, certPEM, 0o600),
		os.WriteFile(c.KeyFile, keyPEM, 0o600),
		os.WriteFile(c.bundleFile, slices.Concat(keyPEM, certPEM), 0o600),
	)
}

// ClientConfig returns a client's configuration, or nil if c is nil.
func (c *Certs) ClientConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return c.client.Clone()
}

// issue signs template with issuer's key, or with its own if issuer is nil.
func issue(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 7)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
