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
	event  uintptr
	value  uint32
	behind *progress // of the stream that signals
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

func (s *stream) Signal(addr driver.Addr, value uint32) error {
	c, w := s.begin(), &s.device.words
	reached := s.mark(c)
	if c.err == nil {
		w.mu.Lock()
		w.at(addr).signals.Push(step{reached, value, &s.progress})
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
		d.words.at(addr).awaits.Push(step{event: event, value: value})
		d.words.mu.Unlock()
		d.words.endAwaits(c, addr)
	}
	return s.end(c)
}

func (d *device) Poll(addr driver.Addr) {
	c := begin()
	d.words.storeSignals(c, addr)
	d.words.endAwaits(c, addr)
	_ = c.end() // the stream's Done reports a failure of its work
}

// storeSignals stores the values of the signals that have been reached. Those behind failed work never are.
func (w *words) storeSignals(c *call, addr driver.Addr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for at := w.all[addr]; at != nil && at.signals.Len() > 0; at.signals.Pop() {
		next := at.signals.Values()[0]
		if !next.behind.hasReached(c, next.event) {
			return
		}
		at.value.Store(next.value)
		c.release(clReleaseEvent, next.event)
	}
}

// endAwaits completes user events without the lock, since a runtime may run the work behind one in that call.
func (w *words) endAwaits(c *call, addr driver.Addr) {
	for event := w.takeEnded(addr); event != 0; event = w.takeEnded(addr) {
		c.check(clSetUserEventStatus.name, status(c.invoke(clSetUserEventStatus, event, uintptr(success))))
		c.release(clReleaseEvent, event)
	}
}

// takeEnded removes the first await of a word if the word satisfies it, and returns its event or 0.
func (w *words) takeEnded(addr driver.Addr) uintptr {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := w.all[addr]
	if at == nil || at.awaits.Len() == 0 || int32(at.value.Load()-at.awaits.Values()[0].value) < 0 {
		return 0
	}
	ended, _ := at.awaits.Pop()
	return ended.event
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
