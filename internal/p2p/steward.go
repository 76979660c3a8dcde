package p2p

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// The steward looks every tick whether anybody else makes progress, and stays for
	// idleTicks after the last transfer, so that starting another seldom has to wake it.
	tick      = time.Millisecond
	idleTicks = 50
	// stewardSpin is how long it polls after something has moved.
	stewardSpin = 50 * time.Microsecond
)

// steward advances the transfers that nobody waits for. Whoever waits for anything does
// that too, and the steward's goroutine steps in only when nobody has for a while.
type steward struct {
	count  atomic.Int32 // of pending
	driven atomic.Bool  // somebody else has advanced them since the last tick

	mu      sync.Mutex // guards the rest, and the pending transfers themselves
	pending []*Detached
	running bool
	closed  bool
	stopped sync.WaitGroup
}

// Detached is a transfer that advances by itself.
type Detached struct {
	Transfer
	context uint64 // as the request's, which a receive writes when it is paired
	over    atomic.Bool
}

// Receiver returns the peer of a send, and false for a receive. It may be called from any
// goroutine.
func (d *Detached) Receiver() (peer int, sending bool) {
	if !d.sending {
		return 0, false
	}
	return d.Peer, true
}

// Over reports whether d has ended. It may be called from any goroutine.
func (d *Detached) Over() bool { return d.over.Load() }

// Detach takes over a transfer that has been started in a context.
func (o *Office) Detach(d *Detached, context uint64) {
	if d.context = context; d.Advance() {
		d.over.Store(true)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, d)
	o.count.Add(1)
	if !o.running && !o.closed {
		o.running = true
		o.stopped.Go(o.serve)
	}
}

// Pending returns the detached transfers of a context that have not ended.
func (o *Office) Pending(context uint64) (found []*Detached) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, d := range o.pending {
		if d.context == context {
			found = append(found, d)
		}
	}
	return found
}

// Withdraw cancels a detached transfer.
func (o *Office) Withdraw(d *Detached) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !d.Over() {
		d.Cancel()
		o.sweep()
	}
}

// sweep advances the pending transfers, and reports whether any has ended.
func (o *Office) sweep() bool {
	before := len(o.pending)
	o.pending = slices.DeleteFunc(o.pending, func(d *Detached) bool {
		ended := d.Advance()
		if ended {
			d.over.Store(true)
		}
		return ended
	})
	if len(o.pending) == before {
		return false
	}
	o.count.Store(int32(len(o.pending)))
	return true
}

// Progress is the endpoint's, and also advances the detached transfers.
func (o *Office) Progress() match.Pulse {
	if o.count.Load() == 0 {
		return o.Endpoint.Progress()
	}
	if !o.driven.Load() {
		o.driven.Store(true)
	}
	return o.progress()
}

func (o *Office) progress() match.Pulse {
	pulse := o.Endpoint.Progress()
	if o.mu.TryLock() {
		if o.sweep() {
			pulse = match.Moved
		}
		o.mu.Unlock()
	}
	return pulse
}

func (o *Office) serve() {
	time.Sleep(tick)
	for idle := 0; o.stays(&idle); {
		if o.count.Load() == 0 || o.driven.Swap(false) {
			time.Sleep(tick)
			continue
		}
		for w := (backoff.Waiter{}); w.Waited() < stewardSpin && o.count.Load() > 0 && !o.driven.Load(); w.Pause() {
			if o.progress() == match.Moved {
				w = backoff.Waiter{}
			}
		}
		if o.count.Load() > 0 && !o.driven.Load() {
			o.Endpoint.Sleep(backoff.MaxSleep / 2)
		}
	}
}

func (o *Office) stays(idle *int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if *idle++; len(o.pending) > 0 {
		*idle = 0
	}
	o.running = !o.closed && *idle < idleTicks
	return o.running
}

// Close ends the steward. No transfer may be pending.
func (o *Office) Close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.stopped.Wait()
}
