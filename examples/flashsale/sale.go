package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// sale is one rush of buyers for one product.
type sale struct {
	name, route string
	product     int64
	stock       int

	mu       sync.Mutex
	statuses map[int]int     // how many buyers got each
	waits    []time.Duration // from request to answer; sorted once the sale is over
	took     time.Duration
	sold     int // by the database
}

func (s *sale) run(ctx context.Context, front string, buyers int) error {
	client := &http.Client{Transport: newTransport()}
	defer client.CloseIdleConnections()
	url := fmt.Sprint("http://", front, s.route, s.product)
	s.statuses = map[int]int{}
	show := progress(s.name, buyers)

	began := time.Now()
	crowd, rush := errgroup.WithContext(ctx)
	crowd.SetLimit(connections)
	for i := 0; i < buyers && rush.Err() == nil; i++ {
		crowd.Go(func() error {
			asked := time.Now()
			status, err := buy(rush, client, url)
			if err != nil {
				return err
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.statuses[status]++
			s.waits = append(s.waits, time.Since(asked))
			show(len(s.waits), s.statuses[http.StatusOK])
			return nil
		})
	}
	err := crowd.Wait()
	s.took = time.Since(began)
	slices.Sort(s.waits)
	fmt.Println()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func buy(ctx context.Context, client *http.Client, url string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, http.NoBody)
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode, err
}

// progress returns what draws a bar. On a terminal it redraws the line with the
// count of sales, and in a log it only adds to the line.
func progress(name string, buyers int) func(served, sold int) {
	const width = 40
	info, err := os.Stdout.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	label := fmt.Sprintf("%-17s", name)
	fmt.Print(label)
	drawn := 0
	return func(served, sold int) {
		due := served * width / buyers
		if due == drawn {
			return
		}
		if terminal {
			fmt.Printf("\r%s%-*s %s sold", label, width, strings.Repeat("#", due), grouped(sold))
		} else if fmt.Print(strings.Repeat("#", due-drawn)); due == width {
			fmt.Printf(" %s sold", grouped(sold))
		}
		drawn = due
	}
}
