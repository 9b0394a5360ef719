package zklock

import (
	"math/rand/v2"
	"slices"
	"testing"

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
		limits := []int32{head.node.limit}
		for _, n := range nodes {
			limits = append(limits, n.limit)
		}
		return limits
	}
	for range 2000 {
		var l listing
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
			if head.node.limit == 1 && blockers[0] != ahead[len(ahead)-1] {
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
