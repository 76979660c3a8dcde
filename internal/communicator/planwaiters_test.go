package communicator

import (
	"testing"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func TestOnlyTheWaitersForACollectiveAreWoken(t *testing.T) {
	var s planWaiters
	all := make([]*planWaiter, 100)
	for i := range all {
		all[i] = &planWaiter{woken: make(chan struct{}, 1)}
		s.add(all[i], uint64(i/2))
	}
	s.remove(all[15])
	s.wake(7)
	s.wake(8)
	for i, w := range all {
		if woken, want := len(w.woken) == 1, i == 14 || i == 16 || i == 17; woken != want {
			t.Errorf("waiter %d is woken: %t", i, woken)
		}
	}
}

func TestAWaiterThatPollsIsListedOnceForItsEarliestCollective(t *testing.T) {
	var s planWaiters
	var w p2p.Waiter
	for _, seq := range []uint64{5, 3, 9} {
		s.watch(seq, &w)
	}
	listed := func(seq uint64) bool {
		queue := s.bySeq.Queue(match.Numbered(seq))
		return !queue.Empty()
	}
	if s.count != 1 || !listed(3) || listed(5) || listed(9) {
		t.Errorf("it is listed %d times, or not for the earliest", s.count)
	}
	s.unwatch(&w)
	if s.count+len(s.polling) != 0 || listed(3) {
		t.Error("it is still listed")
	}
}
