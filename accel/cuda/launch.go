package cuda

import (
	"cmp"
	"math"

	"github.com/gompirun/gompi/accel/cuda/internal/ptx"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// maxOperands is the most sources, and the most destinations, of one launch. It is a power
	// of two, so that each full group of sources is a subtree of the reduction.
	maxOperands = driver.MaxOperands
	packetBytes = 16
)

// A thread folds one packet. Past maxBlocks, threads loop.
const (
	blockThreads = 256
	scanThreads  = 128 // ScanThreads of kernels/src/fold.cuh
	maxBlocks    = 1 << 20

	guardedThreads = 512
	guardedBlocks  = 2 // for each multiprocessor
)

// extent, foldArgs, partsArgs and guardedArgs are Extent, Args, PartsArgs and GuardedArgs of
// kernels/src/fold.cuh, which explains the fields.
type extent struct{ head, packets, loose uint64 }

type foldArgs struct {
	verdict driver.Addr
	extent
	ranks                 uint64
	sources, destinations uint32
	src, dst              [maxOperands]driver.Addr
	factor                uint64
}

type partsArgs struct {
	foldArgs
	table driver.Addr
	rows  uint64
	parts [maxOperands]part
}

type guardedArgs struct {
	partsArgs
	guard driver.Guard
}

type part struct {
	extent
	first uint64
}

// setVariant describes how a built-in fold finishes its results.
func (a *foldArgs) setVariant(v variant) {
	a.ranks, a.factor = uint64(v.ranks), uint64(math.Float32bits(float32(v.factor)))
	if v.kind == fold.Float64 {
		a.factor = math.Float64bits(v.factor)
	}
}

// set describes a built-in fold of count of the caller's elements.
func (a *foldArgs) set(v variant, dsts, srcs []driver.Addr, count int) {
	a.setVariant(v)
	a.setOperands(dsts, srcs)
	a.extent = v.partOf(dsts, srcs, driver.Part{Count: count}).extent
}

// setParts describes a built-in fold in which each part has a destination, and returns the work of an average part.
func (a *partsArgs) setParts(v variant, dsts, srcs []driver.Addr, parts []driver.Part) (threads uint64) {
	a.setVariant(v)
	a.setOperands(dsts, srcs)
	a.destinations, a.rows = 1, 0
	for i, p := range parts {
		a.parts[i] = v.partOf(dsts[i:i+1], srcs, p)
		threads += a.parts[i].threads()
	}
	return (threads + uint64(len(parts)) - 1) / uint64(len(parts))
}

// partOf cuts up some of the caller's elements. The head brings the first source to a packet's
// boundary. There are packets only if it does the same for every operand.
func (v variant) partOf(dsts, srcs []driver.Addr, elements driver.Part) part {
	p := part{first: uint64(elements.First * v.scale)}
	n, srcSize, dstSize := uint64(elements.Count*v.scale), uint64(v.srcSize), uint64(v.dstSize)
	lanes := packetBytes / max(srcSize, dstSize)
	head := -(uint64(srcs[0]) + p.first*srcSize) % (lanes * srcSize) / srcSize
	if head < n && aligned(srcs, (p.first+head)*srcSize, lanes*srcSize) && aligned(dsts, head*dstSize, lanes*dstSize) {
		p.head, p.packets = head, (n-head)/lanes
	}
	p.loose = n - p.packets*lanes
	return p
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

// threads returns how many threads can work on the elements.
func (e extent) threads() uint64 { return e.packets + e.loose }

// threadsFor returns how many threads to launch for so many packets. A thread that widens many sources reads too few
// bytes to repay its start, so where there are enough to fill a GPU twice, each takes two packets.
func (v variant) threadsFor(packets uint64, sources int) uint64 {
	const enough = 1 << 19
	if v.stage == toPartial && sources > 2 && packets >= enough {
		return packets / 2
	}
	return packets
}

// A grid is the shape of a launch.
type grid struct {
	threads      uint64 // in each row
	rows         int
	blockThreads uint64
	sharedBytes  int    // of a block
	limit        uint64 // of the blocks in a row, or 0 for maxBlocks
}

func (g grid) blocks() uint64 {
	return min(max(g.threads+g.blockThreads-1, g.blockThreads)/g.blockThreads, cmp.Or(g.limit, maxBlocks))
}

// A streamCall launches kernels on a stream as part of a call.
type streamCall struct {
	stream *stream
	call   *call

	// At most one of these is set.
	guard   *driver.Guard // for a kernel that has a guard of its own
	verdict driver.Addr   // for kernels between guardEnter and guardLeave
}

func (q streamCall) launch(v variant, dsts, srcs []driver.Addr, count int) {
	c := q.call
	var function uintptr
	if v.program == nil {
		function = q.function(v, formFor(len(srcs)))
		c.fold.set(v, dsts, srcs, count)
		c.fold.rows, c.fold.parts[0] = 0, part{extent: c.fold.extent}
	} else if k := q.stream.device.defined.load(c, v.program); k != nil {
		function = k.function(len(srcs))
		c.fold.setDefined(uint64(v.srcSize), uint64(k.lanes), dsts, srcs, uint64(count))
	}
	q.startFold(function, q.grid(v.threadsFor(c.fold.threads(), len(srcs)), 1))
}

// function returns a variant's kernel of a form, or the one with a guard if the call needs that.
func (q streamCall) function(v variant, f form) uintptr {
	if q.guard != nil {
		f = guardedFold
	}
	return q.stream.device.kernels.function(q.call, v.entry(f))
}

// grid returns the shape of a fold or a move. Under a guard each block has to wait for the verdict and to count
// itself, so there are no more of them than fill the GPU.
func (q streamCall) grid(threads uint64, rows int) grid {
	if q.guard == nil {
		return grid{threads: threads, rows: rows, blockThreads: blockThreads}
	}
	limit := max(guardedBlocks*q.stream.device.multiprocessors/rows, 1)
	return grid{threads: threads, rows: rows, blockThreads: guardedThreads, limit: uint64(limit)}
}

// startFold launches a kernel whose argument is, or starts, the call's fold.
func (q streamCall) startFold(function uintptr, g grid) {
	q.call.fold.verdict = q.verdict
	if q.guard != nil {
		q.call.fold.guard = *q.guard
	}
	q.start(function, g, ref(&q.call.fold))
}

// start launches a kernel whose one argument is a field of the call.
func (q streamCall) start(function uintptr, g grid, argument uintptr) {
	c := q.call
	c.refs[0] = argument
	c.do(cuLaunchKernel, function, uintptr(g.blocks()), uintptr(g.rows), 1, uintptr(g.blockThreads), 1, 1,
		uintptr(g.sharedBytes), q.stream.handle, ref(&c.refs), 0)
}
