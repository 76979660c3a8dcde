package offload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The host's work is put in a stream's order by three steps:
//
//	m := mark()       // a point in the device's work
//	host(m, task)     // task runs once m is reached, after all earlier tasks
//	await()           // later device work waits for all tasks so far
//
// Keeping them apart is what lets a pipeline overlap the host and the device.

// mark is a point in the device's work. The zero mark has been reached.
type mark uint32

// task is a piece of work for the host.
type task struct {
	after mark
	run   func(*work, int) error
	work  *work
	piece int
}

// gateEntry is an entry of a gate's queue: a task, or a call.
type gateEntry struct {
	task
	hostFunc    HostFunc
	number, seq uint64
}

// hostOrder is touched around every task and after every wait. It shows the race
// detector the order that the device imposes out of its sight.
var hostOrder atomic.Uint32

// gate runs a stream's tasks on a goroutine. It talks to the device through two words
// of pinned memory, so it needs no callback, and no driver call that could queue up
// behind the very stream that waits for it.
//
// Invariant: reached is written only by the device, opened only by the goroutine.
type gate struct {
	stream             *Stream
	words              View
	reached, completed *atomic.Uint32
	lastMark, pushed   uint32 // under the stream's mu

	mu      sync.Mutex
	queue   []gateEntry // from index first on
	first   int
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

// mark returns the present point of the stream. On a borrowed stream it stays good
// until the next mark for the same slot.
func (s *Stream) mark(slot int) (mark, error) {
	if s.borrowed {
		if s.marks[slot] == nil {
			e, err := s.device.drv.NewEvent()
			if err != nil {
				return 0, err
			}
			s.marks[slot] = e
		}
		return mark(slot + 1), s.drv.Record(s.marks[slot])
	}
	g, err := s.ensureGate()
	if err != nil {
		return 0, err
	}
	if g.lastMark++; g.lastMark == 0 {
		g.lastMark++
	}
	return mark(g.lastMark), s.drv.Signal(g.words.Addr(), g.lastMark)
}

// firstMark is mark at the start of an operation, and free if nothing came before it.
func (s *Stream) firstMark() (mark, error) {
	if s.borrowed && s.synced.Load()+1 == s.queued.Load() {
		return 0, nil
	}
	return s.mark(0)
}

func (s *Stream) host(t task) error {
	if s.borrowed {
		if t.after != 0 {
			if err := poll(context.Background(), s.marks[t.after-1]); err != nil {
				return err
			}
		}
		return t.run(t.work, t.piece)
	}
	s.gate.Load().push(gateEntry{task: t})
	return nil
}

func (g *gate) push(t gateEntry) {
	g.pushed++
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.first > len(g.queue)/2 {
		g.queue, g.first = slices.Delete(g.queue, 0, g.first), 0
	}
	g.queue = append(g.queue, t)
	if !g.running {
		g.running = true
		go g.start()
	}
}

// HostFunc is work of the host's that a stream waits for.
type HostFunc interface {
	// Queued is called as the work takes its place in the stream. Call gets its result.
	Queued() (number uint64)
	// Call is made once for each Queued, also if the stream has failed meanwhile. An error
	// fails the stream.
	Call(number uint64, streamFailure error) error
}

// Call queues work that uses the views, on a stream that is not borrowed.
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
	if d := s.device; s.calls.Add(1) == 1 && int(d.blockedStreams.Add(1)) > d.info.Holdable {
		return fmt.Errorf("%v can have collectives waiting on %d streams at a time, and more could block it for good: "+
			"use fewer streams, or with CUDA set CUDA_DEVICE_MAX_CONNECTIONS=32", d, d.info.Holdable)
	}
	return nil
}

func (s *Stream) endCall() {
	if s.calls.Add(-1) == 0 {
		s.device.blockedStreams.Add(-1)
	}
}

func (s *Stream) await() error {
	if s.borrowed {
		return nil
	}
	g := s.gate.Load()
	return s.drv.Await(g.words.Addr()+wordGap, g.pushed)
}

// hostStep runs all of w on the host, in the stream's order.
func (s *Stream) hostStep(w *work, run func(*work, int) error) error {
	m, err := s.firstMark()
	if err != nil {
		return err
	}
	if err := s.host(task{m, run, w, 0}); err != nil {
		return s.failOn(err)
	}
	return s.failOn(s.await())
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
	if g.running = g.first < len(g.queue); !g.running {
		return t, false
	}
	t, g.queue[g.first] = g.queue[g.first], t
	g.first++
	return t, true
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
