package main

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/distlock/distlock/examples/grpc/shoppb"
	"github.com/distlock/distlock/examples/internal/shop"
)

// service has no locking in it: each method runs with its product's lock held.
type service struct {
	shoppb.UnimplementedShopServer
	store *shop.Shop
}

func (s service) Buy(ctx context.Context, req *shoppb.BuyRequest) (*shoppb.Stock, error) {
	return reply(s.store.Buy(ctx, req.GetProductId()))
}

func (s service) Restock(ctx context.Context, req *shoppb.RestockRequest) (*shoppb.Stock, error) {
	return reply(s.store.Restock(ctx, req.GetProductId(), req.GetUnits()))
}

func (s service) BuyMany(req *shoppb.BuyManyRequest, stream grpc.ServerStreamingServer[shoppb.Stock]) error {
	for range req.GetUnits() {
		stock, err := reply(s.store.Buy(stream.Context(), req.GetProductId()))
		if err != nil {
			return err
		}
		if err := stream.Send(stock); err != nil {
			return err
		}
	}
	return nil
}

func reply(units int64, err error) (*shoppb.Stock, error) {
	switch {
	case errors.Is(err, shop.ErrSoldOut):
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	case errors.Is(err, shop.ErrUnits):
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case err != nil:
		slog.Error("the shop failed", "error", err)
		return nil, status.Error(codes.Internal, "the shop failed")
	}
	return &shoppb.Stock{Units: units}, nil
}
