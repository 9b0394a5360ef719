package batch_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/distlock/distlock/internal/batch"
)

func TestItemsGoAtOnceOrTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var sent []string
		began := time.Now()
		b := batch.New(batch.Limits{Size: 4, InFlight: 2, Overlap: 3}, func(items []int) {
			mu.Lock()
			sent = append(sent, fmt.Sprint(time.Since(began), items))
			mu.Unlock()
			time.Sleep(time.Second)
		})
		for i := range 10 {
			b.Add(i)
			time.Sleep(time.Millisecond)
		}
		b.Close()
		// The first goes alone, three start a second batch, a full one takes the
		// first free place, and the last two wait for an idle link.
		if got, want := fmt.Sprint(sent), "[0s [0] 3ms [1 2 3] 1s [4 5 6 7] 2s [8 9]]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if b.Add(10) {
			t.Error("a closed Batcher took an item")
		}
	})
}
