package cuda

import (
	"github.com/gompirun/gompi/accel/cuda/internal/ptx"
	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// maxOperands is the most sources, and the most destinations, of one launch. It is a power
	// of two, so that each full group of sources is a subtree of the reduction.
	maxOperands = 16
	packetBytes = 16
)

// A thread folds one packet. Past maxBlocks, threads loop.
const (
	blockThreads = 256
	maxBlocks    = 1 << 20
)

// foldArgs is Args of kernels/src/fold.cuh, which explains the fields.
type foldArgs struct {
	head, packets, loose  uint64
	ranks                 uint64
	sources, destinations uint32
	src, dst              [maxOperands]driver.Addr
}

// set describes a built-in fold of count of the caller's elements.
func (a *foldArgs) set(v variant, dsts, srcs []driver.Addr, count int) {
	a.ranks = uint64(v.ranks)
	a.setOperands(dsts, srcs)

	// The head brings the first source to a packet's boundary. There are packets only if it
	// does the same for every operand.
	n, srcSize, dstSize := uint64(count*v.scale), uint64(v.srcSize), uint64(v.dstSize)
	lanes := packetBytes / max(srcSize, dstSize)
	a.head = -uint64(srcs[0]) % (lanes * srcSize) / srcSize
	if a.head < n && aligned(srcs, a.head*srcSize, lanes*srcSize) && aligned(dsts, a.head*dstSize, lanes*dstSize) {
		a.packets = (n - a.head) / lanes
	} else {
		a.head, a.packets = 0, 0
	}
	a.loose = n - a.packets*lanes
}

// setDefined describes a fold by a defined operator, whose elements may have any size. lanes
// elements make a packet, and there are no packets if lanes is 0.
func (a *foldArgs) setDefined(size, lanes uint64, dsts, srcs []driver.Addr, n uint64) {
	a.setOperands(dsts, srcs)
	a.head, a.packets = 0, 0
	for head := range min(lanes, n) {
		if aligned(srcs, head*size, ptx.VectorBytes) && aligned(dsts, head*size, ptx.VectorBytes) {
			a.head, a.packets = head, (n-head)/lanes
			break
		}
	}
	a.loose = n - a.packets*lanes
}

func (a *foldArgs) setOperands(dsts, srcs []driver.Addr) {
	a.sources, a.destinations = uint32(copy(a.src[:], srcs)), uint32(copy(a.dst[:], dsts))
}

// aligned reports whether offset bytes into each operand is a multiple of a power of two.
func aligned(operands []driver.Addr, offset, multiple uint64) bool {
	var bits uint64
	for _, addr := range operands {
		bits |= uint64(addr) + offset
	}
	return bits&(multiple-1) == 0
}

func (a *foldArgs) blocks() uint64 {
	return min((a.packets+a.loose+blockThreads-1)/blockThreads, maxBlocks)
}

// A streamCall launches kernels on a stream as part of a call.
type streamCall struct {
	stream *stream
	call   *call
}

func (q streamCall) launch(v variant, dsts, srcs []driver.Addr, count int) {
	c := q.call
	var function uintptr
	if v.program == nil {
		function = q.stream.device.kernels.function(c, v.entry(len(srcs)))
		c.fold.set(v, dsts, srcs, count)
	} else if k := q.stream.device.defined.load(c, v.program); k != nil {
		function = k.function(len(srcs))
		c.fold.setDefined(uint64(v.srcSize), uint64(k.lanes), dsts, srcs, uint64(count))
	}
	c.refs[0] = ref(&c.fold)
	c.do(cuLaunchKernel, function, uintptr(c.fold.blocks()), 1, 1, blockThreads, 1, 1,
		0, q.stream.handle, ref(&c.refs), 0)
}
