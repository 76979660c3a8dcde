package match

import (
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// sleepers are the goroutines in Sleep. One of them blocks a thread in the poller. The others
// park on a channel until some goroutine has made progress.
type sleepers struct {
	poller  *link.Poller
	polling bool
	parked  chan struct{} // nil unless goroutines wait for it to be closed
}

func (s *sleepers) wake() {
	if s.polling {
		s.poller.Wake()
	}
	if s.parked != nil {
		close(s.parked)
		s.parked = nil
	}
}

// Sleep returns when Progress may have something to do, when another goroutine has made progress,
// or after limit.
func (e *Endpoint) Sleep(limit time.Duration) {
	e.lock()
	s := &e.sleepers
	if s.polling {
		if s.parked == nil {
			s.parked = make(chan struct{})
		}
		parked := s.parked
		e.mu.Unlock()
		select {
		case <-parked:
		case <-time.After(limit):
		}
		return
	}
	s.polling = true
	e.watchLinks()
	e.mu.Unlock()

	s.poller.Sleep(limit)

	e.lock()
	for _, t := range e.transports {
		t.Unwatch()
	}
	s.polling = false
	e.mu.Unlock()
}

// watchLinks gives the poller everything that a request waits for.
func (e *Endpoint) watchLinks() {
	if len(e.wildcards) > 0 {
		for _, t := range e.transports {
			t.Watch()
		}
	}
	for _, p := range e.active {
		if p.link != nil && e.busy(p) {
			p.link.Watch(p.writing())
		}
	}
}
