package offload

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// gateEntry is an entry of a gate's queue: a task, or a host function.
type gateEntry struct {
	task
	hostFunc HostFunc
	seq      uint64
	relay    Relay
}

// hostOrder is accessed around every task and after every wait. The race detector cannot see the
// order that the device imposes, and these accesses show it.
var hostOrder atomic.Uint32

// gate runs a Stream's host work on a goroutine, in the stream's order. The device signals each
// mark in one word of pinned memory, and waits for another that counts the completed entries. So
// the goroutine needs no driver callback, and makes no driver call that could be queued behind
// the stream that is waiting for it. The exception is Poll, which never waits for a stream.
//
// Invariant: reached is written only by the driver, completed only by the goroutine.
type gate struct {
	stream             *Stream
	words              View
	reached, completed streamWord
	lastMark, pushed   uint32 // under the stream's mu
	guardState         View   // under the stream's mu; empty until the stream has launched kernels for a host function
	serving            Relay  // of the host function that runs

	mu      sync.Mutex
	queue   fifo.Queue[gateEntry]
	running bool
	start   func() // serve, bound once so that starting it allocates nothing
}

// The two words do not share a cache line. The words of the gate's guard follow them.
const wordGap, guardWordsAt = 128, 2 * 128

func (s *Stream) ensureGate() (*gate, error) {
	if s.capture != 0 {
		return nil, notCapturable("work that the host takes part in, as it does for Go memory, reduce.Func and another device's memory")
	}
	if err := s.device.loadBeforeHold(); err != nil {
		return nil, err
	}
	if g := s.gate.Load(); g != nil {
		return g, nil
	}
	words, err := s.device.alloc(driver.PinnedMemory, guardWordsAt+driver.GuardLine)
	if err != nil {
		return nil, err
	}
	s.counters.staging.Add(int64(words.size))
	clear(words.Bytes())
	g := &gate{stream: s, words: words, reached: s.device.streamWordAt(words, 0), completed: s.device.streamWordAt(words, wordGap)}
	g.start = g.serve
	s.gate.Store(g)
	return g, nil
}

// captured, reserve, mark, firstMark, run and await implement hostQueue with the gate.

func (s *Stream) captured() bool { return s.capture != 0 }

func (s *Stream) reserve() error {
	_, err := s.ensureGate()
	return err
}

func (s *Stream) mark(int) (mark, error) {
	g, err := s.ensureGate()
	if err != nil {
		return 0, err
	}
	m := g.takeMarks(1)
	return mark(m), s.drv.Signal(g.reached.addr, m)
}

// takeMarks returns the first of n consecutive marks.
func (g *gate) takeMarks(n int) uint32 {
	if g.lastMark == math.MaxUint32 { // the counter wraps, and a task that follows the zero mark does not wait
		g.lastMark++
	}
	g.lastMark += uint32(n)
	return g.lastMark - uint32(n) + 1
}

func (s *Stream) firstMark() (mark, error) { return s.mark(0) }

func (s *Stream) run(t task) error {
	s.gate.Load().push(gateEntry{task: t, seq: t.work.seq}, 1)
	return nil
}

func (s *Stream) await() error {
	g := s.gate.Load()
	return s.drv.Await(g.completed.addr, g.pushed)
}

// push adds an entry that raises completed by the given number.
func (g *gate) push(t gateEntry, steps int) {
	d := g.stream.device
	d.held.add(&d.held.entries)
	g.pushed += uint32(steps)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue.Push(t)
	if !g.running {
		g.running = true
		go g.start()
	}
}

func (g *gate) serve() {
	s := g.stream
	for t, ok := g.next(); ok; t, ok = g.next() {
		var w backoff.Waiter
		for t.after != 0 && int32(g.reached.signalled()-uint32(t.after)) < 0 && s.failed() == nil {
			if w.Pause() {
				w.Sleep()
			}
		}
		hostOrder.Add(1)
		completed := g.completed.host.Load() + 1
		if t.hostFunc != nil {
			completed = g.call(&t)
		} else if s.failed() == nil {
			if err := t.runRecovering(); err != nil {
				s.failFrom(t.seq, err)
			}
		}
		if err := s.failed(); err != nil {
			s.failFrom(t.seq, err) // it may have failed at a later operation, and this one has been skipped
			awaitSpread()
		}
		hostOrder.Add(1)
		g.completed.store(completed)
		s.device.held.entries.Add(-1)
	}
}

// call runs a host function, and returns the value of completed that ends its last hold.
func (g *gate) call(t *gateEntry) uint32 {
	s := g.stream
	g.serving = t.relay
	if err := t.hostFunc.Call(&g.serving, s.failed()); err != nil {
		s.failFrom(t.seq, err)
		t.relay.abort.Store(1)
	} else {
		g.serving.empty(t.relay.steps)
	}
	g.serving = Relay{}
	s.device.held.calls.Add(-1)
	return t.relay.firstHold + uint32(t.relay.steps)
}

func (g *gate) next() (t gateEntry, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok = g.queue.Pop()
	g.running = ok
	return t, ok
}

// isRunning reports whether the gate has a goroutine. A nil gate has none.
func (g *gate) isRunning() bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running
}

// drain waits for the goroutine to end.
func (g *gate) drain() {
	_ = pollBehind(context.Background(), g, condition(func() bool { return !g.isRunning() })) // cannot fail
}
