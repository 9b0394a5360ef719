package zksession

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"
)

const diagnosisTimeout = time.Second

// hostError is why one host gave no session, or lost it.
type hostError struct {
	address string
	cause   error
}

func (e *hostError) Error() string { return e.address + ": " + e.cause.Error() }
func (e *hostError) Unwrap() error { return e.cause }

// Diagnose blocks to add the likely cause to an error from AwaitStart, which is seldom
// more than "EOF". It asks the same port for a report, with and without TLS.
func (s *Session) Diagnose(ctx context.Context, err error) error {
	failed, ok := errors.AsType[*hostError](err)
	if !ok {
		return err
	}
	config := s.config.TLS()
	var plain, secure error
	var asking sync.WaitGroup
	asking.Go(func() { _, plain = askReport(ctx, failed.address, nil, diagnosisTimeout) })
	asking.Go(func() { _, secure = askReport(ctx, failed.address, cmp.Or(config, new(tls.Config)), diagnosisTimeout) })
	asking.Wait()
	if cause := likelyCause(config != nil, plain, secure); cause != "" && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", cause, err)
	}
	return err
}

// likelyCause takes the errors of a report without TLS and of one with it. It
// returns "" if they show no more than the session's own error does.
func likelyCause(usesTLS bool, plain, secure error) string {
	isZooKeeper := func(err error) bool { return err == nil || errors.Is(err, errNotServing) }
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](secure)
	alert, _ := errors.AsType[*net.OpError](secure)
	rejected := alert != nil && alert.Op == "remote error"
	handshakeDone := errors.Is(secure, errHungUp)
	switch {
	case usesTLS && isZooKeeper(plain) && !isZooKeeper(secure) && !distrusted:
		return "the port does not use TLS: use zk://, or the server's secureClientPort"
	case !usesTLS && !isZooKeeper(plain) && (isZooKeeper(secure) || distrusted || rejected || handshakeDone):
		return "the port uses TLS: use zks://"
	case errors.Is(plain, errNotServing) || errors.Is(secure, errNotServing):
		return errNotServing.Error()
	case distrusted:
		return "the server's certificate is not trusted: check the host's name and tls_ca="
	case rejected || handshakeDone:
		return "the server may want a client certificate that it trusts (tls_cert= and tls_key=), or be at its maxClientCnxns"
	case IsAny(plain, errHungUp, syscall.ECONNRESET, syscall.EPIPE): // it can be over before the dial returns
		return "the server hangs up at once: this host may be at the server's maxClientCnxns, or a proxy may have no server behind it"
	case errors.Is(plain, ErrSilent):
		return "the port is open and silent: it is not ZooKeeper's client port, or the server is frozen"
	case errors.Is(plain, errNotZooKeeper):
		return "the port is not ZooKeeper's client port, which is usually 2181"
	}
	return ""
}
