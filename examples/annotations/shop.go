package main

import (
	"context"
	"errors"
)

//go:generate go run github.com/distlock/distlock/cmd/distlock-gen

// Shop sells stock and moves money. Its implementations take no locks: the
// directives do that for them.
type Shop interface {
	// Buy takes one item from stock.
	//
	//distlock:guard scope=stock key=sku wait=10s
	Buy(ctx context.Context, sku string, user int64) (Order, error)

	// Transfer moves money between two accounts.
	//
	//distlock:guard scope=account each=req.From,req.To wait=10s
	Transfer(ctx context.Context, req *Transfer) error

	// Balance has no directive, so it passes straight through.
	Balance(account string) int
}

// Order is one item sold.
type Order struct {
	SKU  string
	User int64
}

// Transfer is a request to move money.
type Transfer struct {
	From, To string
	Amount   int
}

var errSoldOut = errors.New("sold out")

// shop reads and then writes, which would oversell and lose money if two calls
// for one product or account overlapped.
type shop struct{ db *database }

func newShop(db *database) Shop { return shop{db} }

func (s shop) Buy(_ context.Context, sku string, user int64) (Order, error) {
	left := s.db.get(sku)
	if left == 0 {
		return Order{}, errSoldOut
	}
	s.db.set(sku, left-1)
	return Order{SKU: sku, User: user}, nil
}

func (s shop) Transfer(_ context.Context, req *Transfer) error {
	s.db.set(req.From, s.db.get(req.From)-req.Amount)
	s.db.set(req.To, s.db.get(req.To)+req.Amount)
	return nil
}

func (s shop) Balance(account string) int { return s.db.get(account) }
