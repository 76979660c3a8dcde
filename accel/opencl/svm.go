package opencl

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// svm is the memory model of coarse-grained shared virtual memory, which the host never maps. Pinned memory is a buffer that
// the runtime has allocated on the host, and that stays mapped. Copies take its address as that of any host memory.
type svm struct{ *device }

// svmCalls makes the process's calls of clSVMAlloc and clSVMFree one at a time. Otherwise NVIDIA's fail, as if memory had run out.
var svmCalls struct {
	sync.Mutex
	headroom headroom
}

func (m svm) alloc(c *call, kind driver.Kind, size int) (addr, buffer uintptr) {
	const readWrite, onHost, mapReadWrite, blocking = 1 << 0, 1 << 4, 1<<0 | 1<<1, 1
	switch {
	case c.err != nil:
	case kind == driver.DeviceMemory:
		svmCalls.Lock()
		defer svmCalls.Unlock()
		if addr = c.invoke(clSVMAlloc, m.context, readWrite, uintptr(size), driver.Alignment); addr == 0 {
			c.fail(fmt.Errorf("%s: %w", clSVMAlloc.name, driver.ErrOutOfMemory))
		}
	default:
		buffer = c.create(clCreateBuffer, m.context, readWrite|onHost, uintptr(size), 0)
		addr = c.create(clEnqueueMapBuffer, m.service, buffer, blocking, mapReadWrite, 0, uintptr(size), 0, 0, 0)
		if c.err != nil {
			c.release(clReleaseMemObject, buffer)
		}
	}
	return addr, buffer
}

func (m svm) free(c *call, b block) {
	if b.buffer == 0 {
		svmCalls.Lock()
		defer svmCalls.Unlock()
		svmCalls.headroom.vacate(b.Size, func() { c.invoke(clSVMFree, m.context, uintptr(b.Addr)) })
		return
	}
	c.do(clEnqueueUnmapMemObject, m.service, b.buffer, uintptr(b.Addr), 0, 0, 0)
	c.do(clFinish, m.service)
	c.release(clReleaseMemObject, b.buffer)
}

func (m svm) lookUp(c *call, _ driver.Addr) driver.Allocation {
	c.fail(m.info.Require(driver.Wrapping))
	return driver.Allocation{}
}

func (m svm) migrate(c *call, _ uintptr, _ driver.Addr, _ int, _ bool) {
	c.fail(m.info.Require(driver.Managed))
}

func (svm) copier() *function { return clEnqueueSVMMemcpy }

func (svm) pointerList() uintptr { return 0x11b6 }

func (svm) prepare(*call, uintptr) {}
