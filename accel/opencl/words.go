package opencl

import (
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// words holds what is pending on the words of Signal and Await. An OpenCL queue can neither store nor wait for one. So the host
// stores the value of a signal once its event is complete, and a wait is for a user event, which the host completes.
type words struct {
	mu  sync.Mutex
	all map[driver.Addr]*word
}

type word struct {
	value           *atomic.Uint32
	signals, awaits fifo.Queue[step]
}

// A step is an event that goes with a value of a word.
type step struct {
	event uintptr
	value uint32
}

// at returns the word at an address of pinned memory. The caller holds the lock.
func (w *words) at(addr driver.Addr) *word {
	if w.all[addr] == nil {
		if w.all == nil {
			w.all = map[driver.Addr]*word{}
		}
		w.all[addr] = &word{value: (*atomic.Uint32)(dl.Pointer(uintptr(addr)))}
	}
	return w.all[addr]
}

func (w *word) hasReached(value uint32) bool { return int32(w.value.Load()-value) >= 0 }

func (s *stream) Signal(addr driver.Addr, value uint32) error {
	c, w := s.begin(), &s.device.words
	reached := s.mark(c)
	if c.err == nil {
		w.mu.Lock()
		w.at(addr).signals.Push(step{reached, value})
		w.mu.Unlock()
	}
	return s.end(c)
}

func (s *stream) Await(addr driver.Addr, value uint32) error {
	c, d := s.begin(), s.device
	event := c.create(clCreateUserEvent, d.context)
	s.waitFor(c, event)
	if event != 0 {
		d.words.mu.Lock()
		w := d.words.at(addr)
		w.awaits.Push(step{event, value})
		w.endAwaits(c)
		d.words.mu.Unlock()
	}
	return s.end(c)
}

func (d *device) Poll(addr driver.Addr) {
	d.words.mu.Lock()
	defer d.words.mu.Unlock()
	w := d.words.all[addr]
	if w == nil {
		return
	}
	c := begin()
	for w.signals.Len() > 0 && isComplete(c, w.signals.Values()[0].event) {
		reached, _ := w.signals.Pop()
		w.value.Store(reached.value)
		c.release(clReleaseEvent, reached.event)
	}
	w.endAwaits(c)
	_ = c.end() // the stream's Done reports a failure of its work
}

func (w *word) endAwaits(c *call) {
	for w.awaits.Len() > 0 && w.hasReached(w.awaits.Values()[0].value) {
		ended, _ := w.awaits.Pop()
		c.check(clSetUserEventStatus.name, status(c.invoke(clSetUserEventStatus, ended.event, uintptr(success))))
		c.release(clReleaseEvent, ended.event)
	}
}

// forget drops the words of an allocation that is being released, with the signals that nobody has polled for.
func (w *words) forget(c *call, a driver.Allocation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for addr, dropped := range w.all {
		if addr-a.Addr >= driver.Addr(a.Size) {
			continue
		}
		for _, signal := range dropped.signals.Values() {
			c.release(clReleaseEvent, signal.event)
		}
		delete(w.all, addr)
	}
}
