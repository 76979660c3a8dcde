package opencl

import (
	"fmt"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// later is the argument with which a copy does not block its caller.
const later = 0

func (s *stream) Copy(dst, src driver.Addr, size int) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	c := s.begin()
	s.copy(c, dst, src, size)
	return s.end(c)
}

func (s *stream) copy(c *call, dst, src driver.Addr, size int) {
	s.enqueue(c, s.device.model.copier(), s.queue, later, uintptr(dst), uintptr(src), uintptr(size), 0, 0)
}

func (s *stream) Fill(dst driver.Addr, value uint32, width, count int) error {
	if width != 1 && width != 2 && width != 4 {
		return fmt.Errorf("opencl: filling with a width of %d bytes: it must be 1, 2 or 4", width)
	}
	if count <= 0 {
		return kernelplan.CheckCount(count)
	}
	for bits := 8 * width; bits < 32; bits *= 2 {
		value = value&(1<<bits-1) | value<<bits
	}
	// The runtime's own fill will not do: NVIDIA's ignores the upper half of the size, and takes seconds for a pattern of two bytes.
	c, d := s.begin(), s.device
	s.partSrcs = append(s.partSrcs[:0], dst)
	s.inReach(c, width, 0, s.partSrcs, nil, count, func(dsts, _ []driver.Addr, count int) {
		m := kernelplan.MoveOf(driver.Move{Size: width * count}, 0, dsts)
		s.fillArgs = clc.FillArgs{Dst: dsts[0], Units: m.Units, Head: uint32(m.Head), Loose: uint32(m.Loose), Pattern: value}
		s.uses(dsts...)
		launch(s, c, d.kernel(c, kernelKey{form: fillForm}, d.generator.Fill), &s.fillArgs, d.groupsFor(m.Units), 1)
	})
	return s.end(c)
}

func (s *stream) Prefetch(addr driver.Addr, size int, toHost bool) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	c := s.begin()
	s.device.model.migrate(c, s.queue, addr, size, toHost)
	s.queueMarker(c)
	return s.end(c)
}

func (s *stream) Upload(dst driver.Addr, src []byte) error {
	c := begin()
	if len(src) > 0 {
		c.fail(s.Copy(dst, driver.Addr(pin(c, &src[0])), len(src)))
	}
	return s.finish(c)
}

func (s *stream) Download(dst []byte, src driver.Addr) error {
	c := begin()
	if len(dst) > 0 {
		c.fail(s.Copy(driver.Addr(pin(c, &dst[0])), src, len(dst)))
	}
	return s.finish(c)
}

// finish waits for the queue, even if the call has failed, and then ends the call.
func (s *stream) finish(c *call) error {
	c.check(clFinish.name, status(c.invoke(clFinish, s.queue)))
	_, err := s.Done()
	c.fail(err)
	return c.end()
}
