package match

import (
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/transport/tcp"
)

// sleepers are the goroutines in Sleep. One of them holds a thread and watches the links,
// and the others wait to hear from whoever moves something.
type sleepers struct {
	watching bool
	stirred  chan struct{} // nil unless there are others
	poller   tcp.Poller    // the watcher's
}

func (s *sleepers) stir(d Dialer) {
	if s.watching {
		d.Bell().Ring()
	}
	if s.stirred != nil {
		close(s.stirred)
		s.stirred = nil
	}
}

// Sleep returns when Progress may have something to move or has moved it, or after limit.
// Where it cannot watch everything at once, it sleeps for a part of the limit.
func (e *Endpoint) Sleep(limit time.Duration) {
	const part = 2
	e.lock()
	s := &e.sleep
	if s.watching {
		if s.stirred == nil {
			s.stirred = make(chan struct{})
		}
		stirred := s.stirred
		e.mu.Unlock()
		select {
		case <-stirred:
		case <-time.After(limit):
		}
		return
	}
	s.watching = true
	sockets, pipes := false, len(e.wild) > 0
	for _, p := range e.active {
		if !e.busy(p) {
			continue
		}
		if conn, ok := p.link.(*tcp.Conn); ok {
			s.poller.Add(conn, true, p.writing())
			sockets = true
		}
		pipes = pipes || p.pipe != nil
	}
	e.mu.Unlock()
	switch {
	case !sockets:
		e.dialer.Bell().Sleep(limit, e.pipeReady)
	case pipes:
		s.poller.Sleep(limit / part)
	default:
		s.poller.Sleep(limit)
	}
	e.lock()
	s.watching = false
	e.mu.Unlock()
}

func (e *Endpoint) pipeReady() bool {
	e.lock()
	defer e.mu.Unlock()
	return len(e.wild) > 0 && e.dialer.Called() ||
		slices.ContainsFunc(e.active, func(p *peer) bool { return p.pipe != nil && e.busy(p) && p.pipe.Ready(p.writing()) })
}
