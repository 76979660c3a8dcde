package offload

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// gateEntry is an entry of a gate's queue: a task, or a host function.
type gateEntry struct {
	task
	hostFunc    HostFunc
	number, seq uint64
}

// hostOrder is accessed around every task and after every wait. The race detector cannot see the
// order that the device imposes, and these accesses show it.
var hostOrder atomic.Uint32

// gate runs a Stream's host work on a goroutine, in the stream's order. The device signals each
// mark in one word of pinned memory, and waits for another that counts the completed entries. So
// the goroutine needs no driver callback, and makes no driver call that could be queued behind
// the stream that is waiting for it.
//
// Invariant: reached is written only by the device, completed only by the goroutine.
type gate struct {
	stream             *Stream
	words              View
	reached, completed *atomic.Uint32
	lastMark, pushed   uint32 // under the stream's mu

	mu      sync.Mutex
	queue   fifo.Queue[gateEntry]
	running bool
	start   func() // serve, bound once so that starting it allocates nothing
}

const wordGap = 128 // the two words do not share a cache line

func (s *Stream) ensureGate() (*gate, error) {
	if g := s.gate.Load(); g != nil {
		return g, nil
	}
	words, err := s.device.alloc(driver.PinnedMemory, 2*wordGap)
	if err != nil {
		return nil, err
	}
	s.counters.staging.Add(int64(words.size))
	clear(words.Bytes())
	g := &gate{
		stream: s, words: words,
		reached: (*atomic.Uint32)(words.host), completed: (*atomic.Uint32)(words.Range(wordGap, 4).host),
	}
	g.start = g.serve
	s.gate.Store(g)
	return g, nil
}

// reserve, mark, firstMark, run and await implement hostQueue with the gate.

func (s *Stream) reserve() error {
	_, err := s.ensureGate()
	return err
}

func (s *Stream) mark(int) (mark, error) {
	g, err := s.ensureGate()
	if err != nil {
		return 0, err
	}
	g.lastMark++
	if g.lastMark == 0 { // the counter has wrapped, and the zero mark is reserved
		g.lastMark++
	}
	return mark(g.lastMark), s.drv.Signal(g.words.Addr(), g.lastMark)
}

func (s *Stream) firstMark() (mark, error) { return s.mark(0) }

func (s *Stream) run(t task) error {
	s.gate.Load().push(gateEntry{task: t})
	return nil
}

func (s *Stream) await() error {
	g := s.gate.Load()
	return s.drv.Await(g.words.Addr()+wordGap, g.pushed)
}

func (g *gate) push(t gateEntry) {
	g.pushed++
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue.Push(t)
	if !g.running {
		g.running = true
		go g.start()
	}
}

// HostFunc is work that runs on the host in a stream's order, as with cudaLaunchHostFunc. Later
// work on the stream waits for it.
type HostFunc interface {
	// Queued is called when the work is added to the stream. Its result is passed to Call.
	Queued() (number uint64)
	// Call is made once for each Queued, also if the stream has failed meanwhile. An error
	// fails the stream.
	Call(number uint64, streamFailure error) error
}

// Call queues a host function that uses the views.
func (s *Stream) Call(c HostFunc, views ...View) error {
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	var m mark
	err := cmp.Or(s.beginCall(), s.recordUse(views...))
	if err == nil {
		m, err = s.mark(0)
	}
	if err != nil {
		s.endCall()
		return err
	}
	s.gate.Load().push(gateEntry{task{after: m}, c, c.Queued(), s.queued.Load()})
	return s.failOn(s.await())
}

func (s *Stream) beginCall() error {
	if d := s.device; s.calls.Add(1) == 1 && int(d.blockedStreams.Add(1)) > d.info.MaxBlockedStreams {
		return fmt.Errorf("%v can have collectives waiting on %d streams at a time, and more could deadlock it: "+
			"use fewer streams, or with CUDA set CUDA_DEVICE_MAX_CONNECTIONS=32", d, d.info.MaxBlockedStreams)
	}
	return nil
}

func (s *Stream) endCall() {
	if s.calls.Add(-1) == 0 {
		s.device.blockedStreams.Add(-1)
	}
}

func (g *gate) serve() {
	s := g.stream
	for t, ok := g.next(); ok; t, ok = g.next() {
		var w backoff.Waiter
		for t.after != 0 && int32(g.reached.Load()-uint32(t.after)) < 0 && s.failed() == nil {
			if w.Pause() {
				w.Sleep()
			}
		}
		hostOrder.Add(1)
		if t.hostFunc != nil {
			if err := t.hostFunc.Call(t.number, s.failed()); err != nil {
				s.failFrom(t.seq, err)
			}
			s.endCall()
		} else if s.failed() == nil {
			if err := t.runRecovering(); err != nil {
				s.failFrom(t.work.seq, err)
			}
		}
		hostOrder.Add(1)
		g.completed.Add(1)
	}
}

func (g *gate) next() (t gateEntry, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t, ok = g.queue.Pop()
	g.running = ok
	return t, ok
}

// drain waits for the goroutine to end. A nil gate has none.
func (g *gate) drain() {
	if g == nil {
		return
	}
	_ = poll(context.Background(), condition(func() bool { // cannot fail
		g.mu.Lock()
		defer g.mu.Unlock()
		return !g.running
	}))
}
