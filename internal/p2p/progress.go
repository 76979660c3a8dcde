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
	// The progress goroutine checks once in each tick whether another goroutine is making progress.
	// It stays for idleTicks after the last transfer, so that few transfers have to start it.
	tick      = time.Millisecond
	idleTicks = 50
	// progressSpin is how long it polls after something has moved.
	progressSpin = 50 * time.Microsecond
)

// background holds the transfers that nobody waits for. Every goroutine that waits for messages
// advances them. The progress goroutine does so only when no other has for a tick.
type background struct {
	count  atomic.Int32 // the length of pending
	driven atomic.Bool  // another goroutine has advanced them since the last tick

	mu      sync.Mutex // guards the fields below, and the pending transfers themselves
	pending []*Detached
	running bool
	closed  bool
	stopped sync.WaitGroup
}

// Detached is a transfer that advances without its caller.
type Detached struct {
	Transfer
	context uint64 // a copy of the request's, which a receive overwrites when it is matched
	done    atomic.Bool
}

// Receiver returns the peer of a send, and false for a receive. It may be called from any
// goroutine.
func (d *Detached) Receiver() (peer int, sending bool) {
	if !d.sending {
		return 0, false
	}
	return d.Peer, true
}

// Ended reports whether d has ended. It may be called from any goroutine.
func (d *Detached) Ended() bool { return d.done.Load() }

// Detach takes over a transfer that has been started in a context.
func (m *Messenger) Detach(d *Detached, context uint64) {
	d.context = context
	if d.Advance() {
		d.done.Store(true)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pending = append(m.pending, d)
	m.count.Add(1)
	if !m.running && !m.closed {
		m.running = true
		m.stopped.Go(m.progressLoop)
	}
}

// Pending returns the detached transfers of a context that have not ended.
func (m *Messenger) Pending(context uint64) (found []*Detached) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range m.pending {
		if d.context == context {
			found = append(found, d)
		}
	}
	return found
}

// CancelDetached cancels a detached transfer, unless it has ended.
func (m *Messenger) CancelDetached(d *Detached) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !d.Ended() {
		d.Cancel()
		m.advancePending()
	}
}

// advancePending advances the pending transfers, and reports whether any has ended.
func (m *Messenger) advancePending() bool {
	before := len(m.pending)
	m.pending = slices.DeleteFunc(m.pending, func(d *Detached) bool {
		ended := d.Advance()
		if ended {
			d.done.Store(true)
		}
		return ended
	})
	if len(m.pending) == before {
		return false
	}
	m.count.Store(int32(len(m.pending)))
	return true
}

// Progress makes progress on the endpoint, and advances the detached transfers.
func (m *Messenger) Progress() match.Result {
	if m.count.Load() == 0 {
		return m.Endpoint.Progress()
	}
	if !m.driven.Load() {
		m.driven.Store(true)
	}
	return m.progress()
}

func (m *Messenger) progress() match.Result {
	result := m.Endpoint.Progress()
	if m.mu.TryLock() {
		if m.advancePending() {
			result = match.Moved
		}
		m.mu.Unlock()
	}
	return result
}

// progressLoop is the progress goroutine.
func (m *Messenger) progressLoop() {
	time.Sleep(tick)
	for idle := 0; m.keepRunning(&idle); {
		if m.count.Load() == 0 || m.driven.Swap(false) {
			time.Sleep(tick)
			continue
		}
		for w := (backoff.Waiter{}); w.Waited() < progressSpin && m.unattended(); w.Pause() {
			if m.progress() == match.Moved {
				w = backoff.Waiter{}
			}
		}
		if m.unattended() {
			m.Endpoint.Sleep(backoff.MaxSleep / 2)
		}
	}
}

// unattended reports whether there are pending transfers that no other goroutine advances.
func (m *Messenger) unattended() bool { return m.count.Load() > 0 && !m.driven.Load() }

// keepRunning counts the ticks without a transfer, and reports whether the goroutine should go on.
func (m *Messenger) keepRunning(idle *int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	*idle++
	if len(m.pending) > 0 {
		*idle = 0
	}
	m.running = !m.closed && *idle < idleTicks
	return m.running
}

// Close ends the progress goroutine. No transfer may be pending.
func (m *Messenger) Close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.stopped.Wait()
}
