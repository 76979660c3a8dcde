package p2p

import (
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// polls is the state of the passes over the links.
type polls struct {
	active    []*peer // those that may have something to send or receive
	wildcards int     // unmatched requests for any peer
	allActive bool    // every peer that talks is in active
	nextQuiet int     // the index in known of the peer that is polled next although it does not talk
	incoming  []int
	woke      bool // a goroutine has been woken since the last pass

	fastReceives int // since the other links were last read

	poller   *link.Poller
	sleeping bool // a goroutine is in the poller
}

// Result is what a pass has achieved. The higher ones take precedence.
type Result uint8

// The results.
const (
	Idle       Result = iota
	Connecting        // nothing has moved, and another goroutine is making a link that is needed
	Copying           // nothing has moved, and a device is at work, which cannot wake a sleeper
	Moved
	Woke // a goroutine has been made ready to run, and may need this one's processor
)

// activate puts p, which may be nil, on the list that Progress works through.
func (e *Endpoint) activate(p *peer) {
	if p != nil && !p.listed {
		p.listed = true
		e.active = append(e.active, p)
	}
}

// noteTalk records that p has sent a message, so that each pass reads its link for the requests for any peer.
func (e *Endpoint) noteTalk(p *peer) {
	if !p.talks {
		p.talks, e.allActive = true, false
	}
}

// busy reports whether a request needs the link to p.
func (e *Endpoint) busy(p *peer) bool {
	return p.requests > 0 || e.wildcards > 0 && p.talks || p.writing()
}

// Progress sends and receives what it can without waiting, a bounded amount for each peer.
func (e *Endpoint) Progress() Result {
	e.noteDriven()
	return e.progress()
}

// ProgressWithoutDriver is Progress for a goroutine that a held stream waits for. It leaves the copies of device
// memory to others. Such a goroutine must not park either, since the one that polls for it may be kept in the driver.
func (e *Endpoint) ProgressWithoutDriver() Result {
	if e.posters.Load() != 0 || !e.mu.TryLock() {
		return Idle
	}
	defer e.mu.Unlock()
	result := e.pass()
	if e.tasks.Load() == 0 {
		e.noteDriven()
	}
	return result
}

func (e *Endpoint) progress() (result Result) {
	if e.tasks.Load() > 0 {
		result = Copying
		if e.runTasks() {
			result = Moved
		}
	}
	if e.posters.Load() != 0 || !e.mu.TryLock() {
		return result
	}
	result = max(result, e.pass())
	e.mu.Unlock()
	if result == Moved && e.tasks.Load() > 0 {
		e.runTasks() // a copy that a frame has just asked for begins at once
	}
	return result
}

// pass is the part of Progress that needs the lock.
func (e *Endpoint) pass() (result Result) {
	if e.closed {
		return Idle
	}
	e.counts.Polls++
	if e.wildcards > 0 && e.pollForWildcards() {
		result = Moved
	}
	for i := 0; i < len(e.active); {
		switch p := e.active[i]; {
		case !e.busy(p):
			last := len(e.active) - 1
			p.listed, e.allActive = false, false
			e.active[i], e.active = e.active[last], e.active[:last]
			continue
		case p.link != nil:
			if e.drain(p, false) || p.writing() && e.flush(p) { // a drain that reads also flushes
				result = Moved
			}
		case p.dialled:
			result = max(result, Connecting)
		}
		i++
	}
	if !e.borrowers.Empty() {
		e.borrowStep()
		result = Moved
	}
	if e.slotFreed {
		e.refillSlots()
		result = Moved
	}
	for ch := range e.revoking.All {
		result = max(result, Copying)
		if e.revoke(ch) {
			e.failChannel(ch, ch.err)
		}
	}
	if result == Moved {
		e.interruptSleep()
	}
	if e.woke {
		e.woke, result = false, Woke
	}
	return result
}

// pollForWildcards makes sure that a message from any peer is found. The links of peers that have never sent
// one may exist only to show a death, so each pass reads just one of them.
func (e *Endpoint) pollForWildcards() (moved bool) {
	e.acceptLinks()
	if !e.allActive {
		e.allActive = true
		for _, p := range e.known {
			if p.talks && p.link != nil {
				e.activate(p)
			}
		}
	}
	if len(e.known) == 0 {
		return false
	}
	e.nextQuiet = (e.nextQuiet + 1) % len(e.known)
	p := e.known[e.nextQuiet]
	return !p.listed && p.link != nil && e.drain(p, true)
}

// acceptLinks makes the links that peers have asked for.
func (e *Endpoint) acceptLinks() {
	if e.closed {
		return
	}
	e.incoming = e.incoming[:0]
	for _, t := range e.transports {
		e.incoming = t.Incoming(e.incoming)
	}
	for _, rank := range e.incoming {
		e.connect(rank)
	}
}

// maxDrains bounds the times that DrainAll reads links whose senders keep filling them.
const maxDrains = 16

// DrainAll also reads the links that no request needs. Their senders can then go on as far as their credit
// allows, and get the answers that need no receive. If it finds anything, the progress goroutine goes on
// with that for as long as more comes.
func (e *Endpoint) DrainAll() {
	for more, drains := true, 0; more && drains < maxDrains; drains++ {
		e.lock()
		more = e.drainAll()
		if more {
			e.background.draining = drainTicks
			e.attend()
		}
		e.mu.Unlock()
	}
}

func (e *Endpoint) drainAll() (moved bool) {
	e.acceptLinks()
	for _, p := range e.known {
		if p.link != nil && e.drain(p, true) {
			moved = true
		}
	}
	return moved
}

// interruptSleep has the goroutine in the poller look again at what it waits for.
func (e *Endpoint) interruptSleep() {
	if e.sleeping {
		e.poller.Wake()
	}
}

// sleep returns when Progress may have something to do, or at the limit, or once wanted reports false. It
// calls that under the lock. It returns false at once if another goroutine is in the poller.
func (e *Endpoint) sleep(limit backoff.Limit, wanted func() bool) bool {
	e.lock()
	defer e.mu.Unlock()
	if e.sleeping {
		return false
	}
	if e.closed || !wanted() || e.tasks.Load() > 0 || !e.borrowers.Empty() || e.slotFreed {
		return true
	}
	e.sleeping = true
	wildcards := e.watchLinks()
	e.mu.Unlock()
	e.poller.Sleep(limit)
	e.lock()
	for _, t := range e.transports {
		t.Unwatch()
	}
	e.sleeping = false
	if wildcards && e.wildcards > 0 {
		e.drainAll()
	}
	return true
}

// watchLinks gives the poller everything that a request waits for, and reports whether that is all links.
func (e *Endpoint) watchLinks() (all bool) {
	peers := e.active
	if all = e.wildcards > 0; all {
		peers = e.known
		for _, t := range e.transports {
			t.Watch()
		}
	}
	for _, p := range peers {
		if p.link != nil && (all || e.busy(p)) {
			p.link.Watch(p.writing() && !p.stuck)
		}
	}
	return all
}
