package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/distlock/distlock/internal/list"
)

type item struct{ node list.Node[item] }

func TestListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var l list.List[item]
	var want []*item
	for range 5000 {
		switch it, choice := new(item), random.IntN(4); {
		case choice == 0:
			l.Push(&it.node, it)
			want = append(want, it)
		case choice == 1:
			l.PushFront(&it.node, it)
			want = slices.Insert(want, 0, it)
		case len(want) > 0:
			i := random.IntN(len(want))
			if l.Remove(&want[i].node); want[i].node.Linked() {
				t.Fatal("a removed node is still linked")
			}
			want = slices.Delete(want, i, i+1)
		}
		if !slices.Equal(slices.Collect(l.All()), want) || l.Len() != len(want) || len(want) > 0 && (l.Front() != want[0] || l.Back() != want[len(want)-1]) {
			t.Fatalf("the list differs from the slice at length %d", len(want))
		}
	}
}
