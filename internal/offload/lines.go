package offload

import (
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// lines hands out cache lines of pinned memory that last until the device closes. They are for words that a
// graph or another stream may still access when their own stream has closed.
type lines struct {
	mu       sync.Mutex
	left     View
	counters []streamCounter // that closed streams have given back
}

// word returns the first word of a new line, which is zero.
func (d *Device) word() (View, error) {
	const lineSize, pageSize = 64, 4096
	l := &d.lines
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.left.size == 0 {
		page, err := d.alloc(driver.PinnedMemory, pageSize)
		if err != nil {
			return View{}, err
		}
		clear(page.Bytes())
		l.left = page
	}
	v := l.left.Range(0, 4)
	l.left = l.left.Range(lineSize, l.left.size-lineSize)
	return v, nil
}

// Status returns a word of pinned memory that is 0 until the stream fails.
func (s *Stream) Status() (View, error) {
	if !s.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer s.guard.Release()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.statusWord.size == 0 {
		v, err := s.device.word()
		if err != nil {
			return View{}, err
		}
		s.statusWord = v
		s.status.Store((*atomic.Uint32)(v.host))
		if err := s.failed(); err != nil {
			s.fail(err)
		}
	}
	return s.statusWord, nil
}

// streamCounter is a word that a stream raises, and a value of it. The zero value is none.
type streamCounter struct {
	word  driver.Addr
	value uint32
}

// signalIfHeld marks this point of the stream in a word, if others should wait for that in place of an event.
// A GPU that runs one process at a time stays with a process that waits for an event until its time slice has
// ended, which takes milliseconds. Meanwhile the peer that a held stream needs cannot run. A wait for a word
// gives the GPU up. The caller holds s.mu.
func (s *Stream) signalIfHeld() (streamCounter, error) {
	d := s.device
	if !d.info.TimeSliced || !d.Has(driver.DeviceWaits) || s.lastHold <= s.synced.Load() || s.capture != 0 {
		return streamCounter{}, nil
	}
	if s.counter.word == 0 {
		var err error
		if s.counter, err = d.takeCounter(); err != nil {
			return streamCounter{}, err
		}
	}
	s.counter.value++
	return s.counter, s.drv.Signal(s.counter.word, s.counter.value)
}

func (d *Device) takeCounter() (streamCounter, error) {
	l := &d.lines
	l.mu.Lock()
	if last := len(l.counters) - 1; last >= 0 {
		defer l.mu.Unlock()
		c := l.counters[last]
		l.counters = l.counters[:last]
		return c, nil
	}
	l.mu.Unlock()
	v, err := d.word()
	if err != nil {
		return streamCounter{}, err
	}
	return streamCounter{word: v.Addr()}, nil
}

func (l *lines) giveCounter(c streamCounter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.word != 0 {
		l.counters = append(l.counters, c)
	}
}
