package grpclock

import (
	"context"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/middleware/internal/once"
)

// stream is a ServerStream under a lock.
type stream struct {
	grpc.ServerStream
	ctx     context.Context // as grpc.ServerStream requires
	request any             // received to make the key, and not yet given to the handler
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) SendMsg(m any) error {
	// Under Once the message may be a success, which is sent even after a loss.
	if err := s.check(); err != nil && !once.IsUnder(s.ctx) {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

func (s *stream) RecvMsg(m any) error {
	if request := s.request; request != nil {
		s.request = nil
		return copyMessage(m, request)
	}
	err := s.ServerStream.RecvMsg(m)
	// Checked afterwards, since the lock may have gone while the client was silent.
	if loss := s.check(); loss != nil {
		return loss
	}
	return err
}

func (s *stream) check() error {
	if loss := distlock.Check(s.ctx); loss != nil {
		return statusError{loss}
	}
	return nil
}

func copyMessage(to, from any) error {
	if reflect.TypeOf(to) != reflect.TypeOf(from) {
		return status.Errorf(codes.Internal, "distlock: the key takes a %T, and the handler a %T", from, to)
	}
	if message, ok := to.(proto.Message); ok {
		source, _ := from.(proto.Message)
		proto.Reset(message)
		proto.Merge(message, source)
		return nil
	}
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
	return nil
}
