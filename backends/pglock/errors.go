package pglock

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/distlock/distlock/backends/driver"
)

// These are PostgreSQL's SQLSTATEs, and the two that the schema's functions raise.
const (
	badProtocol      = "08P01" // PgBouncer has no other
	badValue         = "22023"
	readOnly         = "25006"
	badLogin         = "28000"
	badPassword      = "28P01"
	noDatabase       = "3D000"
	noSchema         = "3F000"
	noRight          = "42501"
	unknownParameter = "42704"
	noFunction       = "42883"
	reservedName     = "42939"
	noTable          = "42P01"
	fixedParameter   = "55P02"
	wrongVersion     = "DL001"
	outOfDate        = "DL002" // the batch went by a view that no longer holds
)

var poolerRefusal = regexp.MustCompile(`authentication failed|no such (database|user)|unsupported startup parameter`)

func hasCode(err error, codes ...string) bool {
	reply, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, reply.Code)
}

func isSchemaMissing(err error) bool { return hasCode(err, noSchema, noTable, noFunction) }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isTLSRefusal(err error) bool {
	if is[*tls.CertificateVerificationError](err) || is[x509.UnknownAuthorityError](err) || is[x509.CertificateInvalidError](err) {
		return true
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op == "remote error" // an alert, as about our certificate
	}
	// With sslmode=prefer a second attempt follows, on a line of its own, and has the real cause.
	return strings.HasSuffix(err.Error(), "server refused TLS connection")
}

// Explain implements engine.Store.
func (s *store) Explain(err error) error {
	switch {
	case errors.Is(err, pgconn.ErrReadOnlyConnection) || hasCode(err, readOnly):
		const cause = "the server is a standby, or is read-only, and locks need the primary"
		if s.hasLooked() { // the address has led to a primary, so this may be a failover
			return fmt.Errorf("%s: %w", cause, err)
		}
		return fmt.Errorf("%w: %s: %w", driver.ErrRefused, cause, err)
	case hasCode(err, noRight):
		return fmt.Errorf("%w: %w: the role must own the schema %q, or be given the tables that `distlock postgres-schema` or pglock.Schema prints", driver.ErrRefused, err, s.namespace)
	case hasCode(err, badLogin, badPassword, noDatabase, unknownParameter, fixedParameter, badValue, reservedName, wrongVersion),
		hasCode(err, badProtocol) && poolerRefusal.MatchString(err.Error()),
		isTLSRefusal(err):
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}
