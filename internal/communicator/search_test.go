package communicator

import (
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/p2p"
)

// farm is rank 0 with many receives from rank 1. The tag of each is its number.
type farm struct {
	t        *testing.T
	worlds   []*Comm
	requests []Request
}

func newFarm(t *testing.T, n int) *farm {
	f := &farm{t: t, worlds: onOwnHosts(t, 2), requests: make([]Request, 0, 2*n)}
	for tag := range n {
		f.requests = append(f.requests, f.post(tag))
	}
	return f
}

func (f *farm) post(tag int) Request {
	m := recvFrom(1, nil)
	m.Tag = tag
	return start(f.t, f.worlds[0], m)
}

// complete sends the message for a request, and returns once that has ended.
func (f *farm) complete(r Request) {
	m := sendTo(0, nil)
	m.Tag = r.op.tag
	succeeds(f.t, do(f.t.Context(), f.worlds[1], m))
	until(func() bool {
		f.worlds[0].makeProgress()
		return r.ended()
	})
	// The progress goroutine may have ended the request, and not yet have added it to the search's queue. It holds
	// the endpoint's lock until it has, and Watch takes that lock.
	if f.worlds[0].env.Endpoint.Watch(&r.op.transfer, new(p2p.Waiter)) {
		f.t.Fatal("a request that has ended can be watched")
	}
}

func (f *farm) expect(want int) {
	f.t.Helper()
	if got, _, err := WaitAny(f.t.Context(), f.requests); got != want || err != nil {
		f.t.Fatalf("WaitAny returns %d and %v, want %d", got, err, want)
	}
}

func TestALoopOfWaitAnyMakesOnePassInAnyOrder(t *testing.T) {
	const n = 500
	ascending := slices.Sorted(slices.Values(rand.Perm(n)))
	descending := slices.Clone(ascending)
	slices.Reverse(descending)
	for name, order := range map[string][]int{"ascending": ascending, "descending": descending, "shuffled": rand.Perm(n)} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, n)
			findEnded(f.requests, false)
			s := searchFor(uintptr(unsafe.Pointer(&f.requests[0])))
			before := s.passes.Load()
			for _, i := range order {
				for again := range 2 {
					f.complete(f.requests[i])
					f.expect(i)
					if again == 0 {
						f.requests[i] = f.post(n + i)
					}
				}
			}
			f.requests = append(f.requests, f.post(2*n))
			f.complete(f.requests[n])
			f.expect(n)
			if passes := s.passes.Load() - before; passes != 0 {
				t.Errorf("there were %d more passes", passes)
			}
			f.expect(-1)
		})
	}
}

func TestWaitAnyFindsARequestHoweverTheSliceHasChanged(t *testing.T) {
	const n = 6 * fewRequests
	f := newFarm(t, n)
	for tag := n; len(f.requests) > 2; tag++ {
		i, j := rand.IntN(len(f.requests)), rand.IntN(len(f.requests))
		f.requests[i], f.requests[j] = f.requests[j], f.requests[i]
		if tag%3 == 0 {
			f.requests[i] = f.post(tag)
		}
		f.complete(f.requests[i])
		f.expect(i)
		if tag%2 == 0 {
			f.requests = slices.Delete(f.requests, i, i+1)
		} else {
			f.requests[i] = f.requests[0]
			f.requests = f.requests[1:]
		}
	}
}

func TestWaitAnyFindsANewRequestWhileOthersKeepEnding(t *testing.T) {
	const n = 2 * fewRequests
	f := newFarm(t, n)
	findEnded(f.requests, false)
	f.requests[n/2] = f.post(n)
	f.complete(f.requests[n/2])
	for call := 0; f.requests[n/2].active(); call++ {
		if call > 2*n {
			t.Fatal("the request is never returned")
		}
		if !f.requests[1].active() {
			f.requests[1] = f.post(1)
		}
		if !f.requests[1].ended() {
			f.complete(f.requests[1])
		}
		_, _, err := WaitAny(t.Context(), f.requests)
		succeeds(t, err)
	}
}
