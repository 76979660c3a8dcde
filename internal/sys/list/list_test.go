package list

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/test/seed"
)

type item struct {
	link Link[item]
	id   int
}

func filled(n int) (q List[item], items []*item) {
	for id := range n {
		it := &item{id: id}
		q.Push(&it.link, it)
		items = append(items, it)
	}
	return q, items
}

func TestAListAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	var q List[item]
	var want []*item
	items := make([]item, 5)
	for step := range 2000 {
		it := &items[random.IntN(len(items))]
		switch random.IntN(4) {
		case 0:
			q.Remove(&it.link) // it may be in no list
			want = slices.DeleteFunc(want, func(other *item) bool { return other == it })
		case 1:
			var oldest *item
			if len(want) > 0 {
				oldest, want = want[0], want[1:]
			}
			if got := q.Pop(); got != oldest {
				t.Fatalf("step %d: popped %p, want %p", step, got, oldest)
			}
		default:
			if !slices.Contains(want, it) {
				q.Push(&it.link, it)
				want = append(want, it)
			}
		}
		var first, last *item
		if len(want) > 0 {
			first, last = want[0], want[len(want)-1]
		}
		if got := slices.Collect(q.All); !slices.Equal(got, want) || q.First() != first || q.Last() != last || q.Empty() != (first == nil) {
			t.Fatalf("step %d: the list is %v from %p to %p, want %v", step, got, q.First(), q.Last(), want)
		}
		for i := range items {
			if listed := items[i].link.Listed(); listed != slices.Contains(want, &items[i]) {
				t.Fatalf("step %d: item %d is listed: %t", step, i, listed)
			}
		}
	}
}

func TestALoopMayRemoveTheValueThatItIsGiven(t *testing.T) {
	const size = 4
	for removed := range 1 << size {
		q, items := filled(size)
		var visited, kept []*item
		for it := range q.All {
			visited = append(visited, it)
			if removed>>it.id&1 == 1 {
				q.Remove(&it.link)
			} else {
				kept = append(kept, it)
			}
		}
		if !slices.Equal(visited, items) || !slices.Equal(slices.Collect(q.All), kept) {
			t.Errorf("removing %04b visited %v of %v, and left %v", removed, visited, items, slices.Collect(q.All))
		}
	}
}

func TestALoopMayEndEarly(t *testing.T) {
	q, _ := filled(3)
	calls := 0
	q.All(func(*item) bool {
		calls++
		return calls < 2
	})
	if calls != 2 {
		t.Errorf("the loop ran %d times", calls)
	}
}

func TestPushAndPopAllocateNothing(t *testing.T) {
	q, _ := filled(3)
	if n := testing.AllocsPerRun(10, func() {
		it := q.Pop()
		q.Push(&it.link, it)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
