package opencl

import (
	"unsafe"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// maxGroups bounds the work-groups in a row of a launch. Past it, they loop.
const maxGroups = 1 << 20

// launcher is the memory in which a stream puts launches together.
type launcher struct {
	foldArgs       clc.FoldArgs
	moveArgs       clc.MoveArgs
	fillArgs       clc.FillArgs
	boxArgs        clc.BoxArgs
	accumulateArgs clc.AccumulateArgs

	addresses     [clc.MaxAddresses]driver.Addr // those in the argument
	addressCount  int
	global, local [2]uintptr

	composition kernelplan.Composition
	// These are reused for the operands of a part, and of a piece that has copies.
	partSrcs, pieceDsts, pieceSrcs []driver.Addr
}

// uses adds to the addresses that the next launch is told of.
func (l *launcher) uses(addresses ...driver.Addr) {
	l.addressCount += copy(l.addresses[l.addressCount:], addresses)
}

// groupsFor returns how many work-groups go through so many packets, units or terms at once.
func (d *device) groupsFor(items uint64) uint64 {
	span := uint64(d.generator.Span)
	return min(max((items+span-1)/span, 1), maxGroups)
}

// launch queues a kernel with some rows of work-groups. args is a field of the launcher.
func launch[Args clc.FoldArgs | clc.MoveArgs | clc.FillArgs | clc.BoxArgs | clc.AccumulateArgs](
	s *stream, c *call, k *kernel, args *Args, groups uint64, rows int,
) {
	d, addresses := s.device, uintptr(s.addressCount)
	s.addressCount = 0
	size := uintptr(d.generator.GroupSize)
	s.global, s.local = [...]uintptr{uintptr(groups) * size, uintptr(rows)}, [...]uintptr{size, 1}
	k.mu.Lock()
	defer k.mu.Unlock()
	handle := k.handle.Load()
	c.do(clSetKernelArg, handle, 0, unsafe.Sizeof(*args), ref(args))
	// NVIDIA's runtime needs no list. It would read the list only when it submits a launch that has been held, and crashes
	// if a later launch has replaced that.
	if !d.isNVIDIAs {
		c.do(clSetKernelExecInfo, handle, d.model.pointerList(), addresses*unsafe.Sizeof(s.addresses[0]), ref(&s.addresses))
	}
	s.enqueue(c, clEnqueueNDRangeKernel, s.queue, handle, uintptr(len(s.global)), 0, ref(&s.global), ref(&s.local), 0, 0)
	d.kernels.launched.Add(1)
}
