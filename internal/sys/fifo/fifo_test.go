package fifo

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAQueueBehavesLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var want []int
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				v := rapid.Int().Draw(t, "value")
				q.Push(v)
				want = append(want, v)
			},
			"pop": func(t *rapid.T) {
				v, ok := q.Pop()
				if ok != (len(want) > 0) || ok && v != want[0] {
					t.Fatalf("popped %d, %t from %v", v, ok, want)
				}
				if ok {
					want = want[1:]
				}
			},
			"delete": func(t *rapid.T) {
				if len(want) == 0 {
					t.Skip("the queue is empty")
				}
				i := rapid.IntRange(0, len(want)-1).Draw(t, "index")
				q.Delete(i)
				want = slices.Delete(want, i, i+1)
			},
			"": func(t *rapid.T) {
				if q.Len() != len(want) || !slices.Equal(q.Values(), want) {
					t.Fatalf("the queue holds %v, want %v", q.Values(), want)
				}
			},
		})
	})
}

func TestAQueueThatNeverEmptiesStopsGrowing(t *testing.T) {
	var q Queue[int]
	q.Push(0)
	for i := range 10_000 {
		q.Push(i)
		q.Pop()
	}
	if cap(q.items) > 8 {
		t.Errorf("a queue of at most 2 values has room for %d", cap(q.items))
	}
}
