package drivertest

import (
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

type scanShape struct {
	sourceSet
	count int
	// Destination i is source i+shift, or has memory of its own if there is no such source.
	shift int
}

// The shifts of a scan.
const (
	scanInPlace   = 0
	scanExclusive = 1 // each result overwrites a source that later results need
	scanApart     = driver.MaxOperands
)

func scanShapes(k *fold.Kernel, counts []int) (shapes []scanShape) {
	lanes := 16 / k.Type.Size
	for _, n := range counts {
		for i, shift := range []int{scanApart, scanInPlace, scanExclusive} {
			skews := cyclic([][]int{nil, {1 + n%3}, unequalSkews}, n+i)
			shapes = append(shapes, scanShape{sourceSet{sources: n, skews: skews}, 3*lanes + n%5, shift})
		}
	}
	return append(shapes,
		scanShape{sourceSet{sources: 2, skews: []int{1}}, 1, scanExclusive},
		scanShape{sourceSet{sources: 4}, 2*lanes + 1, -1},
		scanShape{sourceSet{sources: 5, arenas: everyMemory}, 5*lanes + 1, scanExclusive},
		// These fill more than one block of threads: with vectors, and with single elements of the most sources.
		scanShape{sourceSet{sources: 3, skews: []int{1}}, 260*lanes + 1, scanExclusive},
		scanShape{sourceSet{sources: driver.MaxOperands, skews: unequalSkews}, 131, scanExclusive})
}

func (b *batch) layOutScan(k *fold.Kernel, s scanShape, seed int) launch {
	l := launch{shape: s, srcs: b.layOutSources(k, s.sourceSet, s.count, seed)}
	for i := range s.sources {
		if src := i + s.shift; src >= 0 && src < s.sources {
			l.dsts = append(l.dsts, l.srcs[src])
		} else {
			l.dsts = append(l.dsts, b.locate(k, s.sourceSet, s.sources+i, s.count))
		}
		l.want = append(l.want, reference(k, l.srcs[:i+1], driver.Part{Count: s.count}))
	}
	l.queue = func(dsts, srcs []driver.Addr) error { return b.owner.stream.Scan(k, dsts, srcs, s.count) }
	return l
}

func testScan(r *fixture) {
	r.checkEveryKernel(func(b *batch, k *fold.Kernel) (launches []launch) {
		if k.IsWide() {
			return nil
		}
		for i, s := range scanShapes(k, r.oneKernelCounts()) {
			launches = append(launches, b.layOutScan(k, s, i))
		}
		return launches
	})
}
