package grpclock

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/distlock/distlock/keyfunc"
)

// Digest selects the SHA-256 of the request message, for [distlock.Once] where clients
// send no key of their own. Put the user beside it. Instances agree on it while they
// are built with the same message definition and version of protobuf.
func Digest[Req proto.Message]() keyfunc.Value[Req] {
	return func(_ context.Context, req Req) (any, error) {
		if any(req) == nil || !req.ProtoReflect().IsValid() {
			return nil, fmt.Errorf("%w: there is no request to take a digest of", keyfunc.ErrMiswired)
		}
		encoded, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(req)
		if err != nil {
			return nil, fmt.Errorf("the request is malformed: %w", err)
		}
		digest := sha256.Sum256(encoded)
		return hex.EncodeToString(digest[:]), nil
	}
}
