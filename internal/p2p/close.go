package p2p

import (
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// StartedSends returns the detached sends of the context that are not done.
func (c *Context) StartedSends() (found []*Request) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	for _, ch := range c.channels {
		for r := range ch.live.All {
			if r.sends && r.Detached {
				found = append(found, r)
			}
		}
	}
	return found
}

func (ch *channel) noteOutcome(r *Request, err error) {
	if r.sends && err != nil && !errors.Is(err, ErrCancelled) {
		ch.failedSends++
	}
}

// FailedSends returns how many detached sends of the context have failed, and the ranks that they were for.
func (c *Context) FailedSends() (count int, ranks []int) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	for rank, ch := range c.channels {
		if ch.failedSends > 0 {
			count, ranks = count+ch.failedSends, append(ranks, rank)
		}
	}
	return count, ranks
}

// Written returns a number that changes whenever a frame with a message of the context is begun.
func (c *Context) Written() (n int64) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	for _, ch := range c.channels {
		n += ch.sentUpTo
	}
	return n
}

// Close fails the requests of the context, and discards its messages, also those that come later. It
// returns once nobody accesses the buffers of the requests. Unless the context has failed, the peers that
// are in the middle of a message are told.
func (c *Context) Close() {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	if e.contexts[c.id] == c {
		c.close()
	}
	e.progressWhile(func() bool { return c.requests > 0 })
}

func (c *Context) close() {
	e, broken := c.endpoint, c.err != nil
	if !broken {
		c.sayClosed()
	}
	c.fail(fault.ErrClosed)
	delete(e.contexts, c.id)
	e.closedContexts[c.id] = broken
	for _, ch := range c.channels {
		if broken {
			ch.peer.noteBroken(c.id)
		} else {
			ch.peer.noteClosed(ch)
		}
		ch.peer.channels.Remove(&ch.ofPeer)
		e.flush(ch.peer)
	}
}

// progressWhile makes progress for as long as a condition holds. The caller holds the lock, which is released
// between the checks.
func (e *Endpoint) progressWhile(condition func() bool) {
	for w := (backoff.Waiter{}); condition(); e.lock() {
		e.mu.Unlock()
		if e.Progress() < Moved && w.Pause() {
			w.Sleep()
		}
	}
}

// sayClosed queues a contextClosed frame for each peer that may be waiting for this rank in a rendezvous.
func (c *Context) sayClosed() {
	waiting := map[*peer]bool{}
	for m := range c.unexpected.All {
		if !m.eager {
			waiting[m.from] = true
		}
	}
	for _, ch := range c.channels {
		for r := range ch.live.All {
			if r.id != 0 {
				waiting[ch.peer] = true
			}
		}
	}
	for p := range waiting {
		p.push(control{kind: contextClosed, context: c.id})
	}
}

// SayClosed tells a peer that this rank has closed a context or will never have it. The peer's requests in
// it then fail, once all that this rank has sent has arrived.
func (e *Endpoint) SayClosed(rank int, context uint64) {
	e.lock()
	defer e.mu.Unlock()
	p := e.connect(rank)
	p.push(control{kind: contextClosed, context: context})
	e.flush(p)
}

func (e *Endpoint) wasBroken(context uint64) bool { return e.closedContexts[context] || e.silent }

// Flush ends every link with a fin, and waits until all that has been written is sure to arrive. All
// contexts have been closed.
//
// It waits for messages until patience has passed without any progress, and returns an error if some may
// not arrive. A rank that has closed or died takes no more, and that is no error. For other frames it
// waits at most for brief. It calls poke for each peer that it keeps waiting for, which asks that one to read
// its link.
func (e *Endpoint) Flush(brief, patience time.Duration, poke func(rank int)) error {
	const firstPause, maxPause, pokeAfter = 20 * time.Microsecond, 5 * time.Millisecond, 2 * time.Millisecond
	began := backoff.Now()
	lastProgress, mostDelivered := began, int64(-1)
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		s := e.flushStep()
		now := backoff.Now()
		if s.delivered > mostDelivered {
			lastProgress, mostDelivered = now, s.delivered
		}
		if (len(s.waiting) == 0 || now-lastProgress > patience) && (!s.busy || now-began > brief) {
			return undeliveredError(append(s.lost, s.waiting...))
		}
		if now-began > pokeAfter {
			for _, rank := range s.full {
				poke(rank)
			}
		}
		backoff.Rest(pause)
	}
}

// flushState is what is left to do in Flush.
type flushState struct {
	busy      bool  // some frames are not sure to arrive
	waiting   []int // the peers for which those are messages
	full      []int // the peers whose links take no more
	lost      []int // the peers that are still there, and whose messages may have been lost with a link
	delivered int64 // bytes, to all peers
}

func (e *Endpoint) flushStep() (s flushState) {
	e.lock()
	defer e.mu.Unlock()
	e.flushing = true
	for _, p := range e.known {
		if p.link != nil && p.transport.DetectsClose {
			p.push(control{kind: fin}) // so that the peer can tell the end of the stream from a death
			p.finSent = true
		}
		if p.link != nil {
			e.flush(p)
			e.drain(p, true)
		}
		switch {
		case p.state != Present:
		case p.link == nil && p.dialled && p.undelivered():
			s.waiting = append(s.waiting, p.rank) // until it is known whether the peer has died
		case len(p.atRisk) > 0:
			s.lost = append(s.lost, p.rank)
		case p.undelivered():
			s.waiting = append(s.waiting, p.rank)
		}
		s.delivered += p.bytesOut
		if p.link == nil || p.state != Present {
			continue
		}
		left := p.link.Undelivered()
		s.delivered -= int64(left)
		s.busy = s.busy || left > 0 || p.writing()
		if left > shortHeader*2 || p.writing() {
			s.full = append(s.full, p.rank)
		}
	}
	return s
}

func undeliveredError(ranks []int) error {
	if len(ranks) == 0 {
		return nil
	}
	return fmt.Errorf("messages to %s may not have been delivered: not all that was sent has been acknowledged", ranklist.Phrase(ranks))
}

// Silence fails all contexts with ErrClosed, and keeps their Close and the endpoint's from telling any peer. The peers
// then take the end of the links for a death.
func (e *Endpoint) Silence() {
	e.lock()
	defer e.mu.Unlock()
	e.silent, e.closing = true, true
	for _, c := range e.contexts {
		c.fail(fault.ErrClosed)
	}
}

// Close fails the requests that are not done, and closes the transports and the links. Later calls wait
// for the first, and return nil.
func (e *Endpoint) Close() (err error) {
	e.closeOnce.Do(func() { err = e.close() })
	return err
}

func (e *Endpoint) close() error {
	e.lock()
	e.closing = true
	for _, c := range e.contexts {
		c.close()
	}
	e.progressWhile(func() bool { return e.tasks.Load() > 0 || !e.revoking.Empty() })
	e.closed = true
	e.interruptSleep()
	signal(e.background.wake)
	for e.sleeping {
		e.mu.Unlock()
		backoff.Rest(20 * time.Microsecond)
		e.lock()
	}
	for _, p := range e.known {
		if p.link != nil && p.transport.DetectsClose && !e.silent {
			p.push(control{kind: fin}) // the link has been made since Flush
			e.flush(p)
		}
		e.failPeer(p, fault.ErrClosed)
	}
	e.mu.Unlock()
	e.background.stopped.Wait()

	var errs []error
	for _, t := range e.transports {
		errs = append(errs, t.Close()) // without the lock, which its goroutines may be waiting for
	}
	return errors.Join(append(errs, e.poller.Close())...)
}
