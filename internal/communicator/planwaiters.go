package communicator

import (
	"sync"

	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// planWaiter is a goroutine that waits for a started collective. Only one of woken and polling is set.
type planWaiter struct {
	link    list.Link[planWaiter]
	key     match.Key
	woken   chan struct{}
	polling *p2p.Waiter
}

// sleepers holds planWaiters that have a channel.
var sleepers = sync.Pool{New: func() any { return &planWaiter{woken: make(chan struct{}, 1)} }}

// planWaiters finds the waiters for a collective without looking at the others. The zero value is empty.
type planWaiters struct {
	bySeq   match.Index[planWaiter]
	polling map[*p2p.Waiter]*planWaiter
	count   int
}

func (s *planWaiters) add(w *planWaiter, seq uint64) {
	w.key = match.Numbered(seq)
	s.bySeq.Push(w.key, &w.link, w)
	s.count++
}

func (s *planWaiters) remove(w *planWaiter) {
	s.bySeq.Remove(w.key, &w.link)
	s.count--
}

// watch adds a waiter that polls, or moves it to an earlier collective.
func (s *planWaiters) watch(seq uint64, waiter *p2p.Waiter) {
	w := s.polling[waiter]
	switch {
	case w == nil:
		if s.polling == nil {
			s.polling = map[*p2p.Waiter]*planWaiter{}
		}
		w = &planWaiter{polling: waiter}
		s.polling[waiter] = w
	case match.Numbered(seq).Tag < w.key.Tag:
		s.remove(w)
	default:
		return
	}
	s.add(w, seq)
}

func (s *planWaiters) unwatch(waiter *p2p.Waiter) {
	if w := s.polling[waiter]; w != nil {
		s.remove(w)
		delete(s.polling, waiter)
	}
}

// wake wakes the waiters for a collective that has finished. They remove themselves.
func (s *planWaiters) wake(seq uint64) {
	same := s.bySeq.Queue(match.Numbered(seq))
	for w := range same.All {
		if w.polling != nil {
			w.polling.Notify(false)
		} else {
			signal(w.woken)
		}
	}
}
