package cuda

import (
	"cmp"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// maxOperands is the most sources, and the most destinations, of one launch.
const maxOperands = driver.MaxOperands

// A thread folds one packet. Past maxBlocks, threads loop.
const (
	blockThreads = 256
	scanThreads  = 128 // ScanThreads of kernels/src/fold.cuh
	maxBlocks    = 1 << 20

	guardedThreads = 512
	guardedBlocks  = 2 // for each multiprocessor
)

// foldArgs, partsArgs and guardedArgs are Args, PartsArgs and GuardedArgs of kernels/src/fold.cuh, which explains
// the fields.
type foldArgs struct {
	verdict driver.Addr
	kernelplan.Extent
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
	kernelplan.Extent
	first uint64
}

// setVariant describes how a fold finishes its results.
func (a *foldArgs) setVariant(v kernelplan.Variant) { a.ranks, a.factor = uint64(v.Ranks), v.Factor() }

// set describes a fold of count of the caller's elements.
func (a *foldArgs) set(v kernelplan.Variant, dsts, srcs []driver.Addr, count int) {
	a.setVariant(v)
	a.setOperands(dsts, srcs)
	a.Extent = v.Cut(dsts, srcs, driver.Part{Count: count})
}

// setParts describes a built-in fold in which each part has a destination, and returns the work of an average part.
func (a *partsArgs) setParts(v kernelplan.Variant, dsts, srcs []driver.Addr, parts []driver.Part) (threads uint64) {
	a.setVariant(v)
	a.setOperands(dsts, srcs)
	a.destinations, a.rows = 1, 0
	for i, p := range parts {
		a.parts[i] = part{v.Cut(dsts[i:i+1], srcs, p), uint64(p.First * v.Scale)}
		threads += a.parts[i].Threads()
	}
	return (threads + uint64(len(parts)) - 1) / uint64(len(parts))
}

func (a *foldArgs) setOperands(dsts, srcs []driver.Addr) {
	a.sources, a.destinations = uint32(copy(a.src[:], srcs)), uint32(copy(a.dst[:], dsts))
}

// threadsFor returns how many threads to launch for so many packets. A thread that widens many sources reads too few
// bytes to repay its start, so where there are enough to fill a GPU twice, each takes two packets.
func threadsFor(v kernelplan.Variant, packets uint64, sources int) uint64 {
	const enough = 1 << 19
	if v.Stage == kernelplan.ToPartial && sources > 2 && packets >= enough {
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

func (q streamCall) launch(v kernelplan.Variant, dsts, srcs []driver.Addr, count int) {
	c := q.call
	var function uintptr
	if v.Program == nil {
		function = q.function(v, formFor(len(srcs)))
	} else if k := q.stream.device.defined.load(c, v.Program); k != nil {
		function = k.function(len(srcs))
	}
	c.fold.set(v, dsts, srcs, count)
	c.fold.rows, c.fold.parts[0] = 0, part{Extent: c.fold.Extent}
	q.startFold(function, q.grid(threadsFor(v, c.fold.Threads(), len(srcs)), 1))
}

// function returns a variant's kernel of a form, or the one with a guard if the call needs that.
func (q streamCall) function(v kernelplan.Variant, f form) uintptr {
	if q.guard != nil {
		f = guardedFold
	}
	return q.stream.device.kernels.function(q.call, entry{v.Operator, f})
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
