package emu

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// access returns a task that runs work on the bytes of the operands.
func (s *stream) access(call string, work func(bytes [][]byte) error, operands ...operand) task {
	return task{call: call, run: func() error { return s.device.touch(operands, work) }}
}

// noWork is the work of a task that only has its operands checked.
func noWork([][]byte) error { return nil }

// checkCount refuses a count whose size in bytes is negative or overflows.
func (s *stream) checkCount(call string, count, width int) error {
	if count < 0 || count > math.MaxInt/width {
		return s.device.wrap(call, fmt.Errorf("a count of %d: %w", count, errInvalid))
	}
	return nil
}

func (s *stream) Copy(dst, src driver.Addr, size int) error {
	if err := s.checkCount("copy", size, 1); err != nil || size == 0 {
		return err
	}
	return s.push(s.access("copy", func(b [][]byte) error {
		if overlap(b[0], b[1]) {
			return fmt.Errorf("%d bytes from %#x to %#x: %w", size, src, dst, errOverlap)
		}
		fold.Copy(pointer(b[0]), pointer(b[1]), size, false)
		return nil
	}, locate(dst, size, 1).written(), locate(src, size, 1)))
}

func (q *kernelQueue) Move(moves []driver.Move, addrs []driver.Addr) error {
	s := q.stream
	if err := driver.CheckMoves(moves, len(addrs)); err != nil {
		return s.device.wrap("move", fmt.Errorf("%w: %w", err, errInvalid))
	}
	var k kernel
	for _, m := range moves {
		var srcs, dsts []operand
		for _, addr := range addrs[:m.Srcs] {
			srcs = append(srcs, locate(addr, m.Size, 1))
		}
		for _, addr := range addrs[m.Srcs:][:m.Dsts] {
			dsts = append(dsts, locate(addr, m.Size, 1))
		}
		k.add(dsts, srcs, moveBytes)
		addrs = addrs[m.Srcs+m.Dsts:]
	}
	if q.guard == nil {
		k.notice = new(atomic.Bool)
	}
	err := q.launch("move", k)
	if err == nil {
		s.notice.Store(k.notice)
	}
	return err
}

// Notice has a notice for every move without a guard. As on a GPU, it arrives before the stream is done.
func (s *stream) Notice() (expected, arrived bool) {
	notice := s.notice.Load()
	if notice != nil && !notice.Load() {
		runtime.Gosched() // as in Done
		return true, false
	}
	return notice != nil, notice != nil
}

func moveBytes(dsts, srcs [][]byte) {
	last := srcs[len(srcs)-1]
	if len(srcs) == 2 {
		last = bytes.Clone(last) // the first destination may be this source
	}
	copy(dsts[0], srcs[0])
	for _, dst := range dsts[1:] {
		copy(dst, last)
	}
}

func (s *stream) Fill(dst driver.Addr, value uint32, width, count int) error {
	if width != 1 && width != 2 && width != 4 {
		return s.device.wrap("fill", fmt.Errorf("a width of %d, not 1, 2 or 4: %w", width, errInvalid))
	}
	if err := s.checkCount("fill", count, width); err != nil || count == 0 {
		return err
	}
	return s.push(s.access("fill", func(b [][]byte) error {
		repeat(b[0], binary.LittleEndian.AppendUint32(nil, value)[:width])
		return nil
	}, locate(dst, count*width, width).written()))
}

func (s *stream) Prefetch(addr driver.Addr, size int, _ bool) error {
	if err := s.checkCount("prefetch", size, 1); err != nil || size == 0 {
		return err
	}
	return s.push(s.access("prefetch", noWork, locate(addr, size, 1).ofKind(driver.ManagedMemory)))
}

func (s *stream) Upload(dst driver.Addr, src []byte) error {
	return s.transfer("upload", locate(dst, len(src), 1).written(), func(b [][]byte) error {
		fold.Copy(pointer(b[0]), pointer(src), len(src), false)
		return nil
	})
}

func (s *stream) Download(dst []byte, src driver.Addr) error {
	return s.transfer("download", locate(src, len(dst), 1), func(b [][]byte) error {
		fold.Copy(pointer(dst), pointer(b[0]), len(dst), false)
		return nil
	})
}

// transfer queues work on o and waits for it.
func (s *stream) transfer(call string, o operand, work func([][]byte) error) error {
	t := task{call: call}
	if o.size > 0 {
		t = s.access(call, work, o)
	}
	t.mark = newMark()
	if err := s.push(t); err != nil {
		return err
	}
	<-t.mark.reached
	return t.mark.err
}
