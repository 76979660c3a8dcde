package control

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// The monitor runs every busyTick while anything is awaited, and otherwise every idleTick.
	busyTick, idleTick = 20 * time.Millisecond, 100 * time.Millisecond
	// drainEvery is the time between its reads of the links that no request needs.
	drainEvery = 100 * time.Millisecond
	// quietTicks is the number of ticks without a message from an awaited member after which it is poked.
	quietTicks = 2
	// pokesPerTick bounds the pokes of one communicator.
	pokesPerTick = 4
)

// monitor is the state of the goroutine that watches the peers of all messages, however their program waits
// or polls for them. Its work depends on the number of communicators and of awaited peers, and not on that of
// requests.
type monitor struct {
	idle      atomic.Bool
	wake      chan struct{}
	lastDrain atomic.Int64 // a reading of backoff.Now

	// These belong to the goroutine.
	open    []*Watchdog
	awaited []p2p.Awaited
}

func (p *Plane) runMonitor() {
	m, timer := &p.monitor, time.NewTimer(idleTick)
	defer timer.Stop()
	m.idle.Store(true)
	for {
		select {
		case <-p.tasks.Context().Done():
			return
		case <-timer.C:
		case <-m.wake:
		}
		busy := p.tick(p.noteRunning())
		m.idle.Store(!busy)
		if busy {
			timer.Reset(busyTick)
		} else {
			timer.Reset(idleTick)
		}
	}
}

// tick is one run of the monitor. It reports whether anything is awaited.
func (p *Plane) tick(now time.Duration) (busy bool) {
	m := &p.monitor
	m.open = p.appendOpen(m.open[:0])
	defer clear(m.open)
	for _, w := range m.open {
		busy = w.survey(now) || busy
	}
	return p.checkWaits(now, m.open) || busy
}

// wakeMonitor ends an idle tick early.
func (p *Plane) wakeMonitor() {
	if m := &p.monitor; m.idle.Load() && m.idle.Swap(false) {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

// drainIfDue reads all links unless that was done less than gap ago. A sender may be waiting for that, and a
// rank that this one waits for may be waiting for that sender.
func (p *Plane) drainIfDue(gap time.Duration) {
	if now := backoff.Now(); now-time.Duration(p.monitor.lastDrain.Load()) >= gap {
		p.monitor.lastDrain.Store(int64(now))
		p.cfg.Endpoint.DrainAll()
	}
}

// drainLinks is called by a goroutine whose wait has become long.
func (p *Plane) drainLinks() {
	p.wakeMonitor()
	p.drainIfDue(checkEvery / 2)
}

// survey checks the members that the communicator's messages wait for, and reports whether there are any.
func (w *Watchdog) survey(now time.Duration) bool {
	p := w.plane
	awaited, err := w.messages.Survey(p.monitor.awaited[:0])
	p.monitor.awaited = awaited
	if errors.Is(err, fault.ErrClosed) {
		return false // Close is under way, which is no failure: the other members still receive what it has sent
	}
	if err != nil && w.comm.Cause() == nil {
		w.failSoon(err)
	}
	if len(awaited) > 0 && w.comm.Cause() == nil {
		p.drainIfDue(drainEvery)
	}
	if len(awaited) > 0 {
		_ = w.comm.Failure() // it fails the requests if another rank has broken the communicator
	}
	pokes := 0
	for _, a := range awaited {
		switch {
		case a.Peer == match.AnyPeer:
			w.senders.noteAwaited(now, a.Idle)
		case a.Idle == 0 || p.checkNeighbour(a.Peer) || a.Idle < quietTicks || w.messages.PeerErr(a.Peer) != nil:
		default:
			member := w.group.Member(a.Peer)
			if err := w.checkHeartbeat(member); err != nil {
				w.failSoon(err)
			} else if pokes < pokesPerTick && w.startPoke(member, pokeGap(len(awaited))) {
				pokes++
			}
		}
	}
	w.checkSenders(now)
	return len(awaited) > 0
}

// pokeGap returns the time between two pokes of a member, such that each of those awaited gets its turn.
func pokeGap(awaited int) time.Duration {
	return max(pingEvery, time.Duration(awaited/pokesPerTick+1)*2*busyTick)
}

// failSoon breaks the communicator on another goroutine, since that waits for the other members.
func (w *Watchdog) failSoon(err error) {
	if !w.failing.Swap(true) {
		w.plane.tasks.Go(func() { _ = w.comm.Fail(err) }) // the requests fail with the cause
	}
}
