package opencl

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// svm is the memory model of coarse-grained shared virtual memory, which the host never maps. Pinned memory is a buffer that
// the runtime has allocated on the host, and that stays mapped. Copies take its address as that of any host memory.
type svm struct{ *device }

func (m svm) alloc(c *call, kind driver.Kind, size int) (r reservation) {
	const readWrite, onHost, mapReadWrite, blocking = 1 << 0, 1 << 4, 1<<0 | 1<<1, 1
	switch {
	case c.err != nil:
	case kind == driver.DeviceMemory:
		if r.base = c.invoke(clSVMAlloc, m.context, readWrite, uintptr(size), 0); r.base == 0 {
			c.fail(fmt.Errorf("%s: %w", clSVMAlloc.name, driver.ErrOutOfMemory))
		}
	default:
		r.buffer = c.create(clCreateBuffer, m.context, readWrite|onHost, uintptr(size), 0)
		r.base = c.create(clEnqueueMapBuffer, m.service, r.buffer, blocking, mapReadWrite, 0, uintptr(size), 0, 0, 0)
		if c.err != nil {
			c.release(clReleaseMemObject, r.buffer)
		}
	}
	return r
}

func (m svm) free(c *call, r reservation) {
	if r.buffer == 0 {
		c.invoke(clSVMFree, m.context, r.base)
		return
	}
	c.do(clEnqueueUnmapMemObject, m.service, r.buffer, r.base, 0, 0, 0)
	c.do(clFinish, m.service)
	c.release(clReleaseMemObject, r.buffer)
}

func (m svm) lookUp(c *call, _ driver.Addr) driver.Allocation {
	c.fail(m.info.Require(driver.Wrapping))
	return driver.Allocation{}
}

func (m svm) migrate(c *call, _ uintptr, _ driver.Addr, _ int, _ bool) {
	c.fail(m.info.Require(driver.Managed))
}

func (svm) transfers() (copy, fill *function) { return clEnqueueSVMMemcpy, clEnqueueSVMMemFill }

func (svm) pointerList() uintptr { return 0x11b6 }
