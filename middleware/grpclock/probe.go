package grpclock

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/keyfunc"
)

// probeKey marks the context of a probe, in which all metadata is present.
type probeKey struct{}

// needsRequest reports whether m's key reads the request. keyfunc.Field says so
// itself. A hand-written key is found out by being given a message: without one,
// a generated getter would name the lock for 0 whatever the client sends.
func (m *method) needsRequest() bool {
	bare := m.probe(nil)
	// A panic proves nothing: the key may count on values that other interceptors add.
	_, panicked := errors.AsType[*keyfunc.PanicError](bare.Err())
	if errors.Is(bare.Err(), keyfunc.ErrMiswired) && !panicked {
		return true
	}
	if m.newRequest == nil {
		return false
	}
	sample, ok := m.newRequest().(proto.Message)
	if !ok {
		return false
	}
	fill(sample.ProtoReflect(), 3)
	// The second comparison excuses a key that changes by itself, as with the clock.
	return m.probe(sample).String() != bare.String() && m.probe(nil).String() == bare.String()
}

func (m *method) probe(req any) distlock.Key {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), probeKey{}, true))
	cancel()
	return m.key(ctx, req)
}

// fill sets the fields that can name a lock, through depth levels of messages.
func fill(message protoreflect.Message, depth int) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case field.IsMap(), field.Message() != nil && depth == 0:
		case field.IsList():
			list := message.Mutable(field).List()
			list.Append(filled(list.NewElement(), depth))
		default:
			message.Set(field, filled(message.NewField(field), depth))
		}
	}
}

// filled returns a value of empty's type that is not zero.
func filled(empty protoreflect.Value, depth int) protoreflect.Value {
	switch v := empty.Interface().(type) {
	case protoreflect.Message:
		fill(v, depth-1)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(v + 1)
	case int32:
		return protoreflect.ValueOf(v + 1)
	case int64:
		return protoreflect.ValueOf(v + 1)
	case uint32:
		return protoreflect.ValueOf(v + 1)
	case uint64:
		return protoreflect.ValueOf(v + 1)
	case string:
		return protoreflect.ValueOf("1")
	case []byte:
		return protoreflect.ValueOf([]byte("1"))
	}
	return empty
}
