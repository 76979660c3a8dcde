package cuda

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func (s *stream) Copy(dst, src driver.Addr, size int) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	c := begin(s.device.context)
	if c.onHost(dst) && c.onHost(src) {
		// The driver's copy from host to host makes its caller wait for the stream.
		streamCall{stream: s, call: c}.launch(kernelplan.CopyBytes, []driver.Addr{dst}, []driver.Addr{src}, size)
	} else {
		c.do(cuMemcpyAsync, uintptr(dst), uintptr(src), uintptr(size), s.handle)
	}
	return c.end()
}

func (s *stream) Fill(dst driver.Addr, value uint32, width, count int) error {
	var memset *symbol
	switch width {
	case 1:
		memset, value = cuMemsetD8Async, value&0xff
	case 2:
		memset, value = cuMemsetD16Async, value&0xffff
	case 4:
		memset = cuMemsetD32Async
	default:
		return fmt.Errorf("cuda: filling with a width of %d bytes: it must be 1, 2 or 4", width)
	}
	if count <= 0 {
		return kernelplan.CheckCount(count)
	}
	return s.call().endWith(memset, uintptr(dst), uintptr(value), uintptr(count), s.handle)
}

func (s *stream) Prefetch(addr driver.Addr, size int, toHost bool) error {
	if size <= 0 {
		return kernelplan.CheckCount(size)
	}
	to := s.device.handle
	if toHost {
		to = hostDevice
	}
	c := begin(s.device.context)
	s.device.needConcurrentAccess(c)
	c.do(cuMemPrefetchAsync, uintptr(addr), uintptr(size), to, s.handle)
	return c.end()
}

// Upload and Download wait for earlier work before they copy, so that the wait is not spent
// inside the driver's staging of pageable memory, which all the context's streams share.
func (s *stream) Upload(dst driver.Addr, src []byte) error {
	c := begin(s.device.context)
	if c.do(cuStreamSynchronize, s.handle) && len(src) > 0 {
		c.do(cuMemcpyAsync, uintptr(dst), pin(c, &src[0]), uintptr(len(src)), s.handle)
		c.do(cuStreamSynchronize, s.handle)
	}
	return c.end()
}

func (s *stream) Download(dst []byte, src driver.Addr) error {
	c := begin(s.device.context)
	if c.do(cuStreamSynchronize, s.handle) && len(dst) > 0 {
		c.do(cuMemcpyAsync, pin(c, &dst[0]), uintptr(src), uintptr(len(dst)), s.handle)
		c.do(cuStreamSynchronize, s.handle)
	}
	return c.end()
}
