package emu

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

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

func (s *stream) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	if err := checkFold(k, pass, len(dsts), len(srcs)); err != nil {
		return s.device.wrap("fold", err)
	}
	if err := s.checkCount("fold", count, k.PartialSize); err != nil || count == 0 {
		return err
	}
	operands := make([]operand, 0, len(dsts)+len(srcs))
	for _, addr := range dsts {
		operands = append(operands, elements(k, pass.ToPartial, addr, count).written())
	}
	for _, addr := range srcs {
		operands = append(operands, elements(k, pass.FromPartial, addr, count))
	}
	written := len(dsts)
	return s.push(s.access("fold", func(b [][]byte) error {
		pointers := make([]unsafe.Pointer, len(b))
		for i := range b {
			pointers[i] = pointer(b[i])
			for j := range min(i, written) {
				if overlap(b[i], b[j]) && (pointers[i] != pointers[j] || len(b[i]) != len(b[j])) {
					return fmt.Errorf("the destination at %#x and part of the operand at %#x: %w",
						operands[j].addr, operands[i].addr, errOverlap)
				}
			}
		}
		k.Fold(pass, pointers[:written], pointers[written:], count)
		return nil
	}, operands...))
}

// Load has nothing to do, since a defined operator runs on its own simulator.
func (d *device) Load(*fold.Kernel) (bool, error) { return true, nil }

func checkFold(k *fold.Kernel, pass fold.Pass, dsts, srcs int) error {
	switch {
	case k == nil:
		return fmt.Errorf("no kernel: %w", errInvalid)
	case k.Code == fold.User:
		return fmt.Errorf("the operator %s is not built in: %w", k.Name, driver.ErrUnsupported)
	case dsts == 0 || srcs == 0:
		return fmt.Errorf("%d destinations and %d sources: %w", dsts, srcs, errInvalid)
	case k.Code == fold.Avg && !pass.ToPartial && pass.Ranks < 1:
		return fmt.Errorf("an average over %d ranks: %w", pass.Ranks, errInvalid)
	}
	return nil
}

// elements locates count elements or partial results of k.
func elements(k *fold.Kernel, partial bool, addr driver.Addr, count int) operand {
	size := k.Type.Size
	if partial {
		size = k.PartialSize
	}
	align := min(size, 8)
	switch {
	case k.Program != nil:
		align = k.Program.Align
	case k.Type.Kind == fold.Complex64:
		align = 4
	}
	return locate(addr, count*size, align)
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
