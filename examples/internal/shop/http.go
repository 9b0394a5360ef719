package shop

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
)

// ServeBuy sells one unit of the product that the route's {id} names. It knows
// nothing of locks.
func (s *Shop) ServeBuy(w http.ResponseWriter, r *http.Request) {
	if product, ok := ProductID(w, r); ok {
		stock, err := s.Buy(r.Context(), product)
		Reply(w, stock, err)
	}
}

// ProductID returns the route's {id}, or answers that it is not one.
func ProductID(w http.ResponseWriter, r *http.Request) (product int64, ok bool) {
	product, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		http.Error(w, "the product id must be an integer", http.StatusBadRequest)
	}
	return product, err == nil
}

// Reply answers with the result of Buy or Restock.
func Reply(w http.ResponseWriter, stock int64, err error) {
	switch {
	case errors.Is(err, ErrSoldOut):
		http.Error(w, err.Error(), http.StatusGone)
	case errors.Is(err, ErrUnits):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		slog.Error("the shop failed", "error", err)
		http.Error(w, "the shop failed", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, "{\"stock\":%d}\n", stock)
	}
}
