package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// report prints the sales side by side. It returns an error unless both guarded
// ones sold exactly the stock.
func report(w io.Writer, unguarded, guarded, batched *sale) error {
	var table strings.Builder
	row := func(label string, cell func(*sale) string) {
		fmt.Fprintf(&table, "%-20s%18s%18s%18s\n", label, cell(unguarded), cell(guarded), cell(batched))
	}
	row("", func(s *sale) string { return s.name })
	row("sold", func(s *sale) string { return grouped(s.sold) })
	row("oversold", func(s *sale) string { return grouped(s.oversold()) })
	row("told \"sold out\"", func(s *sale) string { return grouped(s.statuses[http.StatusGone]) })
	row("refused: lock busy", func(s *sale) string { return grouped(s.statuses[http.StatusConflict]) })
	row("errors", func(s *sale) string { return grouped(s.failed()) })
	row("buyers a second", func(s *sale) string { return grouped(int(s.rate())) })
	row("wait, median", func(s *sale) string { return s.wait(50) })
	row("wait, 99th centile", func(s *sale) string { return s.wait(99) })
	row("wait, longest", func(s *sale) string { return s.wait(100) })
	if _, err := fmt.Fprintf(w, "\n%s\n", table.String()); err != nil {
		return err
	}
	for _, s := range []*sale{guarded, batched} {
		if s.sold != s.stock {
			return fmt.Errorf("%s, the shop sold %d of a stock of %d", s.name, s.sold, s.stock)
		}
	}
	_, err := fmt.Fprintf(w, "Without the lock the shop sold %s that it did not have. With it, exactly the %s in stock. Batches served buyers %.1f times as fast.\n",
		grouped(unguarded.oversold()), grouped(guarded.sold), batched.rate()/guarded.rate())
	return err
}

func (s *sale) oversold() int { return max(0, s.sold-s.stock) }

func (s *sale) rate() float64 { return float64(len(s.waits)) / s.took.Seconds() }

func (s *sale) failed() int {
	return len(s.waits) - s.statuses[http.StatusOK] - s.statuses[http.StatusGone] - s.statuses[http.StatusConflict]
}

func (s *sale) wait(centile int) string {
	wait := s.waits[(len(s.waits)-1)*centile/100]
	return grouped(int(wait.Round(time.Millisecond).Milliseconds())) + " ms"
}

func grouped(n int) string { return humanize.Comma(int64(n)) }
