package communicator

import "testing"

func TestALoopOfWaitAnyLooksAtFewRequestsForEachThatEndsInOrder(t *testing.T) {
	const n, looksPerRequest = 1000, 5
	for name, ending := range map[string]func(i int) int{
		"ascending":  func(i int) int { return i },
		"descending": func(i int) int { return n - 1 - i },
	} {
		requests, looks := make([]Request, n), 0
		for i := range requests {
			requests[i].seq = uint64(i)
		}
		for i := range n {
			want := ending(i)
			found := searchFromLast(requests, func(r Request) bool {
				looks++
				return r.seq == uint64(want)
			})
			if found != want {
				t.Fatalf("%s: found request %d, want %d", name, found, want)
			}
		}
		if looks > looksPerRequest*n+n {
			t.Errorf("%s: finding %d requests took %d looks", name, n, looks)
		}
	}
}

func TestTheSearchFindsARequestWhereverTheLastOneWas(t *testing.T) {
	for n := 1; n <= 6; n++ {
		requests := make([]Request, n)
		for i := range requests {
			requests[i].seq = uint64(i)
		}
		for last := range n {
			for want := -1; want < n; want++ {
				searchFromLast(requests, func(r Request) bool { return int(r.seq) == last })
				if found := searchFromLast(requests, func(r Request) bool { return int(r.seq) == want }); found != want {
					t.Errorf("after request %d of %d, the search returns %d, want %d", last, n, found, want)
				}
			}
		}
	}
}
