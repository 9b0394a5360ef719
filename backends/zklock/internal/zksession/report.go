package zksession

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

const (
	maxReportSize = 4 << 10
	// A zxid is a leader's epoch, and then a count of that leader's changes.
	epochShift = 32

	modeStandalone = "standalone"
	modeLeader     = "leader"
)

var (
	errNotServing = errors.New("the server is starting, or has no quorum")
	errHungUp     = errors.New("the server hung up")
)

// report is a server's answer to "srvr", the one four-letter word that is always
// allowed. It needs no session, and writes nothing.
type report struct {
	mode string
	zxid int64
}

// isInCharge reports whether the server has every change that was ever made.
func (r report) isInCharge() bool { return r.mode == modeStandalone || r.mode == modeLeader }

// isForeign reports whether the server cannot be in an ensemble that was at floor
// before the report, and at ceiling after it.
func (r report) isForeign(floor, ceiling int64) bool {
	// A new leader reports the start of its epoch, before any change has that zxid.
	startsEpoch := r.zxid%(1<<epochShift) == 0
	return r.zxid < floor || r.zxid > ceiling && !startsEpoch
}

func askReport(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, address, config)
	if err != nil {
		return report{}, err
	}
	// A fault shows as an answer that is cut short.
	_, _ = io.WriteString(conn, "srvr")
	answer, _ := io.ReadAll(io.LimitReader(conn, maxReportSize))
	if len(answer) == 0 && ctx.Err() != nil {
		return report{}, ErrSilent
	}
	return parseReport(string(answer))
}

func parseReport(answer string) (report, error) {
	fields := map[string]string{}
	for line := range strings.Lines(answer) {
		name, value, _ := strings.Cut(line, ": ")
		fields[name] = strings.TrimSpace(value)
	}
	zxid, err := strconv.ParseInt(fields["Zxid"], 0, 64)
	switch {
	case err == nil && fields["Mode"] != "":
		return report{fields["Mode"], zxid}, nil
	case answer == "":
		return report{}, errHungUp
	case strings.Contains(answer, "not currently serving"):
		return report{}, errNotServing
	}
	return report{}, errNotZooKeeper
}

// dial returns a connection that is closed when ctx ends. A nil config means no TLS.
func dial(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	if config == nil {
		return raw, nil
	}
	host, _, _ := net.SplitHostPort(address)
	config.ServerName = cmp.Or(config.ServerName, host)
	secure := tls.Client(raw, config)
	if err := secure.Handshake(); err != nil {
		return nil, fmt.Errorf("the TLS handshake failed: %w", err)
	}
	return secure, nil
}
