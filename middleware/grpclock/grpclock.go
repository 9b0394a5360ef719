// Package grpclock runs gRPC methods under a distributed lock.
//
//	grpc.ChainUnaryInterceptor(grpclock.UnaryServerInterceptor(locks,
//		grpclock.Method(pb.Shop_Buy_FullMethodName,
//			keyfunc.Of(Stock, keyfunc.Field((*pb.BuyRequest).GetProductId)))))
//
// A call that does not get its lock never reaches the handler. See [Status] for
// the answers. Methods that no [Method] names pass through.
//
// Under [distlock.Once], a handler goes on when its client leaves or its deadline
// passes, and its success is sent even if the lock was lost.
package grpclock

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/internal/fault"
	"github.com/distlock/distlock/middleware/internal/once"
)

// Option configures an interceptor.
type Option func(*interceptor)

// OnError sets what turns a refusal or a loss into the call's error. The default
// is [Status]. The retry pushback trailer is sent either way. err's text may name
// the store's address, so it is for logs and not for clients.
func OnError(convert func(ctx context.Context, err error) error) Option {
	if convert == nil {
		panic("distlock: grpclock.OnError needs a function")
	}
	return func(i *interceptor) { i.onError = convert }
}

// Metadata selects an entry of the call's metadata. It is all that a method whose
// client streams can be keyed on, since the lock is taken before any message.
func Metadata[Req any](name string) keyfunc.Value[Req] {
	if name = strings.ToLower(strings.TrimSpace(name)); name == "" {
		panic("distlock: grpclock.Metadata needs a name")
	}
	return keyfunc.Param(fmt.Sprintf("the metadata entry %q", name), func(ctx context.Context, _ Req) ([]string, error) {
		if ctx.Value(probeKey{}) != nil {
			return []string{"probe"}, nil
		}
		return metadata.ValueFromIncomingContext(ctx, name), nil
	})
}

// UnaryServerInterceptor guards the unary methods that opts name. The handler's
// context holds the lock, as in [distlock.Locker.Do], and its response is sent
// after the release. It panics if l is nil, or if a method streams or is named twice.
func UnaryServerInterceptor(l *distlock.Locker, opts ...Option) grpc.UnaryServerInterceptor {
	i := newInterceptor(l, false, opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		m := i.methods[methodName(info.FullMethod)]
		if m == nil {
			return handler(ctx, req)
		}
		var resp any
		err := i.run(ctx, m, req, func(ctx context.Context) (err error) {
			resp, err = handler(ctx, req)
			return err
		})
		if err != nil {
			return nil, err
		}
		return resp, nil
	}
}

// StreamServerInterceptor guards the streaming methods that opts name. A stream
// holds its lock until its handler returns, and neither sends nor receives once
// the lock is lost. It panics if l is nil, or if a method is unary or is named twice.
func StreamServerInterceptor(l *distlock.Locker, opts ...Option) grpc.StreamServerInterceptor {
	i := newInterceptor(l, true, opts)
	return func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		m := i.methods[methodName(info.FullMethod)]
		if m == nil {
			return handler(srv, ss)
		}
		var req any
		if !info.IsClientStream && m.newRequest != nil {
			req = m.newRequest()
			if err := ss.RecvMsg(req); err != nil {
				return err
			}
		}
		return i.run(ss.Context(), m, req, func(ctx context.Context) error {
			return handler(srv, &stream{ServerStream: ss, ctx: ctx, request: req})
		})
	}
}

type interceptor struct {
	locker    *distlock.Locker
	streaming bool
	methods   map[string]*method
	onError   func(context.Context, error) error
}

func newInterceptor(l *distlock.Locker, streaming bool, opts []Option) *interceptor {
	if l == nil {
		panic("distlock: a grpclock interceptor needs a Locker")
	}
	i := &interceptor{locker: l, streaming: streaming, methods: map[string]*method{}}
	i.onError = func(_ context.Context, err error) error { return statusError{err} }
	for _, opt := range opts {
		opt(i)
	}
	return i
}

// run calls handle under m's lock, and returns the call's error.
func (i *interceptor) run(ctx context.Context, m *method, req any, handle func(context.Context) error) error {
	var ran bool
	var err error
	if key := m.key(ctx, req); once.Applies(ctx, key, m.opts) {
		ran, err = i.doOnce(ctx, m, key, handle)
	} else {
		ran, err = i.do(ctx, m, key, handle)
	}
	if err == nil || ran && isHandlersOwn(err) {
		return err
	}
	m.faults.Report(ctx, i.locker.Logger(), m.name, err)
	setPushback(ctx, ran, err)
	return i.onError(ctx, err)
}

func (i *interceptor) do(ctx context.Context, m *method, key distlock.Key, handle func(context.Context) error) (ran bool, err error) {
	err = i.locker.Do(ctx, key, func(ctx context.Context) error {
		ran = true
		if err := handle(ctx); err != nil {
			return err
		}
		return distlock.Check(ctx)
	}, m.opts...)
	return ran, err
}

// doOnce never turns a success into an error, which a client might answer by calling again.
func (i *interceptor) doOnce(ctx context.Context, m *method, key distlock.Key, handle func(context.Context) error) (ran bool, err error) {
	var succeeded bool
	err = once.Do(ctx, i.locker, key, func(ctx context.Context) error {
		err := handle(ctx)
		ran, succeeded = true, err == nil
		return err
	}, m.opts)
	if succeeded && err != nil {
		fault.ReportSuccess(ctx, i.locker.Logger(), m.name, err)
		return true, nil
	}
	return ran, err
}
