package zklock

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/distlock/distlock/backends/driver"
)

func randomLimit(r *rand.Rand) int32 {
	return []int32{1, 2, 3, 5, driver.Unlimited, driver.Unlimited}[r.IntN(6)]
}

// fits is the queue's rule, written the plain way.
func fits(limits []int32) bool { return len(limits) <= int(slices.Min(limits)) }

func TestHeadStaysOutUntilOneOfItsBlockersGoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	limitsOf := func(nodes []*node, head *ticket) []int32 {
		limits := []int32{head.limit}
		for _, n := range nodes {
			limits = append(limits, n.limit)
		}
		return limits
	}
	for range 2000 {
		var l line
		var ahead []*node
		for range r.IntN(9) {
			ahead = append(ahead, &node{limit: randomLimit(r)})
			l.push(ahead[len(ahead)-1])
		}
		head := &ticket{stage: waiting}
		head.node = node{ticket: head, limit: randomLimit(r)}
		l.push(&head.node)
		for l.head() == head && !fits(limitsOf(ahead, head)) {
			blockers := l.blockers(head)
			if l.admits(head) || fits(limitsOf(blockers, head)) || len(blockers) != int(slices.Min(limitsOf(ahead, head))) {
				t.Fatalf("%v (head first) has the blockers %v", limitsOf(ahead, head), limitsOf(blockers, head)[1:])
			}
			if head.limit == 1 && blockers[0] != ahead[len(ahead)-1] {
				t.Fatal("a mutex watches another node than its predecessor")
			}
			i := r.IntN(len(ahead))
			l.remove(ahead[i])
			ahead = slices.Delete(ahead, i, i+1)
		}
		if !l.admits(head) {
			t.Fatalf("%v (head first) is not admitted", limitsOf(ahead, head))
		}
	}
}

func TestWriteVouchesOnlyForWhatAFollowerHasReported(t *testing.T) {
	at := time.UnixMilli
	c := contacts{{sent: at(0), reported: at(0)}}
	for _, sent := range []int64{100, 600, 1199, 1200, 1700} {
		c.add(at(sent), at(sent+100), 4*time.Second)
	}
	var start time.Time
	for _, step := range [][2]int64{{150, 0}, {1299, 0}, {1300, 100}, {1799, 100}, {1800, 600}, {99000, 600}} {
		if start = c.vouch(at(step[0]), start); !start.Equal(at(step[1])) {
			t.Errorf("a write at %d ms starts the lease at %d, want %d", step[0], start.UnixMilli(), step[1])
		}
	}
}
