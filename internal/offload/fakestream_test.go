package offload

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// barriers are the conditions that must hold before a point of a stream is reached. None ever ceases to hold.
type barriers []func() bool

func (b *barriers) passed() bool {
	*b = slices.DeleteFunc(*b, func(holds func() bool) bool { return holds() })
	return len(*b) == 0
}

type fakeEvent struct {
	driver.Event
	device   *fakeDevice
	barriers barriers
}

func (e *fakeEvent) Done() (done bool, _ error) {
	e.device.locked(func() { done = e.barriers.passed() })
	return done, nil
}

func (e *fakeEvent) Close() error {
	e.device.locked(func() { e.device.events-- })
	return nil
}

type fakeStream struct {
	driver.Stream
	device   *fakeDevice
	barriers barriers

	losesNotices bool
}

func (s *fakeStream) add(more ...func() bool) {
	s.device.locked(func() { s.barriers = append(s.barriers, more...) })
}

func (s *fakeStream) kernel() (err error) {
	s.device.locked(func() { err = s.device.kernelErr })
	return err
}

func (s *fakeStream) Copy(_, _ driver.Addr, _ int) error           { return nil }
func (s *fakeStream) Fill(_ driver.Addr, _ uint32, _, _ int) error { return s.kernel() }

func (s *fakeStream) Move(moves []driver.Move, operands []driver.Addr) error {
	return driver.CheckMoves(moves, len(operands))
}

func (s *fakeStream) Notice() (expected, arrived bool) {
	s.device.locked(func() { arrived = s.barriers.passed() && !s.losesNotices })
	return true, arrived
}

func (s *fakeStream) Fold(_ *fold.Kernel, _ fold.Pass, _, _ []driver.Addr, _ int) error {
	return s.kernel()
}

func (s *fakeStream) FoldParts(_ *fold.Kernel, _, _ []driver.Addr, _ []driver.Part) error {
	return s.kernel()
}

func (s *fakeStream) Scan(_ *fold.Kernel, _, _ []driver.Addr, _ int) error { return s.kernel() }

func (s *fakeStream) Capture() (uint64, error) { return 0, nil }

func (s *fakeStream) Record(e driver.Event) error {
	s.device.locked(func() {
		s.device.calls.record++
		e.(*fakeEvent).barriers = slices.Clone(s.barriers)
	})
	return nil
}

func (s *fakeStream) Wait(e driver.Event) error {
	event := e.(*fakeEvent)
	var theirs barriers
	event.device.locked(func() { theirs = slices.Clone(event.barriers) })
	s.add(theirs...)
	return nil
}

func (s *fakeStream) word(addr driver.Addr) *atomic.Uint32 {
	a, err := s.device.Lookup(addr, 4)
	if err != nil {
		panic(err)
	}
	return (*atomic.Uint32)(unsafe.Add(a.Host, addr-a.Addr))
}

// Signal does not wait for the stream's barriers, so host work starts early behind one.
func (s *fakeStream) Signal(addr driver.Addr, value uint32) error {
	s.word(addr).Store(value)
	return nil
}

func (s *fakeStream) Await(addr driver.Addr, value uint32) error {
	word := s.word(addr)
	s.add(func() bool { return int32(word.Load()-value) >= 0 })
	return nil
}

func (s *fakeStream) Done() (done bool, _ error) {
	s.device.locked(func() {
		s.device.calls.done++
		done = s.barriers.passed()
	})
	return done, nil
}

func (s *fakeStream) Close() error {
	s.device.locked(func() { delete(s.device.streams, s) })
	return nil
}
