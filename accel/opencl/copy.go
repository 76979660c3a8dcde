package opencl

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func (s *stream) Copy(dst, src driver.Addr, size int) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	c := s.begin()
	s.copy(c, dst, src, size)
	return s.end(c)
}

func (s *stream) copy(c *call, dst, src driver.Addr, size int) {
	const later = 0
	memcpy, _ := s.device.model.transfers()
	c.do(memcpy, s.queue, later, uintptr(dst), uintptr(src), uintptr(size), 0, 0, 0)
}

func (s *stream) Fill(dst driver.Addr, value uint32, width, count int) error {
	if width != 1 && width != 2 && width != 4 {
		return fmt.Errorf("opencl: filling with a width of %d bytes: it must be 1, 2 or 4", width)
	}
	if count <= 0 {
		return kernelplan.CheckCount(count)
	}
	c, size := s.begin(), width*count
	if s.device.kernelsReach(dst) {
		s.fill(c, dst, value, width, size)
		return s.end(c)
	}
	piece := min(size, minScratch)
	filled := s.reserve(c, &s.copies, piece)
	s.fill(c, filled, value, width, piece)
	for at := 0; at < size; at += piece {
		s.copy(c, dst+driver.Addr(at), filled, min(piece, size-at))
	}
	return s.end(c)
}

func (s *stream) fill(c *call, dst driver.Addr, value uint32, width, size int) {
	_, fill := s.device.model.transfers()
	c.in[0] = uintptr(value)
	c.do(fill, s.queue, uintptr(dst), ref(&c.in), uintptr(width), uintptr(size), 0, 0, 0)
}

func (s *stream) Prefetch(addr driver.Addr, size int, toHost bool) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	c := s.begin()
	s.device.model.migrate(c, s.queue, addr, size, toHost)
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
	return c.end()
}
