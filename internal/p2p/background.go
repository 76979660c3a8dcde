package p2p

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// The progress goroutine checks once in each tick whether another goroutine is making progress.
	// It stays for idleTicks after the last work, so that little work has to start it.
	tick      = time.Millisecond
	idleTicks = 50
	// Once DrainAll has found something, it reads all links in each tick, until drainTicks have found nothing.
	drainTicks = 30
	// progressSpin is how long it polls after something has moved.
	progressSpin = 100 * time.Microsecond
	// maxSleep bounds its sleep, in case a neighbour could not ring the doorbell.
	maxSleep = 200 * time.Millisecond
)

// background is the state of the progress goroutine. That does the work for which no goroutine polls: that
// of parked goroutines, of detached requests, and frames that no request waits for.
type background struct {
	driven atomic.Bool // another goroutine has made progress since the last tick

	// The endpoint's lock guards these.
	parked, detached int
	owing            bool // there may be such frames, or leases to revoke
	draining         int  // the ticks that are left of drainTicks
	running          bool

	wake    chan struct{} // ends a tick early
	stopped sync.WaitGroup
}

func (e *Endpoint) noteDriven() {
	if b := &e.background; !b.driven.Load() {
		b.driven.Store(true)
	}
}

// attend has the progress goroutine take over, unless another goroutine makes progress within a tick.
func (e *Endpoint) attend() {
	if b := &e.background; !b.running && !e.closed {
		b.running = true
		b.stopped.Go(e.progressLoop)
	}
}

// attendNow is attend for a caller that will make no more progress itself.
func (e *Endpoint) attendNow() {
	e.background.driven.Store(false)
	e.attend()
	signal(e.background.wake)
}

// owe notes that there is work for which no request may be waiting.
func (e *Endpoint) owe() {
	if !e.background.owing {
		e.background.owing = true
		e.attend()
	}
	e.interruptSleep()
}

// unattended reports whether there is work for the progress goroutine. The caller holds the lock.
func (e *Endpoint) unattended() bool {
	b := &e.background
	if b.owing && b.parked+b.detached == 0 {
		b.owing = !e.revoking.Empty()
		for _, p := range e.active {
			b.owing = b.owing || p.link != nil && p.writing()
		}
	}
	return b.parked+b.detached > 0 || b.owing
}

// othersPoll reports whether another goroutine polls, or has lately.
func (e *Endpoint) othersPoll() bool { return e.waiters.polling.Load() || e.background.driven.Load() }

// progressLoop is the progress goroutine.
func (e *Endpoint) progressLoop() {
	b, timer := &e.background, time.NewTimer(tick)
	defer timer.Stop()
	for idle := 0; ; {
		e.lock()
		idle++
		if e.unattended() {
			idle = 0
		}
		e.keepDraining()
		running := !e.closed && (idle < idleTicks || b.draining > 0)
		b.running = running
		e.mu.Unlock()
		if !running {
			return
		}
		if idle == 0 && !e.othersPoll() && e.serve() {
			continue
		}
		if idle == 0 && !e.waiters.polling.Load() {
			e.progress() // the others may read only some links
		}
		b.driven.Store(false)
		timer.Reset(tick)
		select {
		case <-timer.C:
		case <-b.wake:
		}
	}
}

// keepDraining lets senders go on at their own pace while this rank does something else than receive.
func (e *Endpoint) keepDraining() {
	switch b := &e.background; {
	case b.draining == 0:
	case e.closed || e.othersPoll():
		b.draining = 0
	case e.drainAll():
		b.draining = drainTicks
	default:
		b.draining--
	}
}

// serve makes progress for as long as things move and nobody else polls, and then sleeps. It reports false
// if it could not sleep.
func (e *Endpoint) serve() bool {
	for w := (backoff.Waiter{}); !e.othersPoll(); {
		result := e.progress()
		switch {
		case result == Woke:
			runtime.Gosched()
			w.Reset()
		case result == Moved:
			w.Reset()
		case result == Copying:
			if w.Pause() {
				w.Sleep()
			}
		case result == Connecting || w.Next() != backoff.PollAgain || w.Waited() >= progressSpin:
			return e.sleep(backoff.For(maxSleep), func() bool { return e.unattended() && !e.othersPoll() })
		}
	}
	return false
}
