package drivertest

import (
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// A sourceSet says where the sources of FoldParts or Scan are.
type sourceSet struct {
	sources int
	skews   []int // per operand, cyclically: how far off alignment, in the element's own
	arenas  []int // per operand, cyclically
}

func (b *batch) locate(k *fold.Kernel, s sourceSet, operand, count int) place {
	size := k.Type.Size
	if operand >= s.sources {
		size = k.ResultSize
	}
	return b.arenas[cyclic(s.arenas, operand)].add(count*size, cyclic(s.skews, operand)*alignment(k, size))
}

// layOutSources gives the sources their places and count values each.
func (b *batch) layOutSources(k *fold.Kernel, s sourceSet, count, seed int) (srcs []place) {
	for i := range s.sources {
		srcs = append(srcs, b.locate(k, s, i, count))
		foldtest.Fill(srcs[i].before(), k, false, uint64(seed<<8+i))
	}
	return srcs
}

func (p place) part(k *fold.Kernel, part driver.Part) place {
	return place{p.arena, span{p.offset + part.First*k.Type.Size, part.Count * k.Type.Size}}
}

// reference is the portable fold of one part of srcs. An average divides by their number.
func reference(k *fold.Kernel, srcs []place, part driver.Part) []byte {
	var data [][]byte
	for _, p := range srcs {
		data = append(data, p.part(k, part).before())
	}
	return foldtest.Reference(k, fold.Pass{Ranks: len(srcs)}, data)
}

// checkEveryKernel runs the launches that layOut returns for each built-in kernel.
func (r *fixture) checkEveryKernel(layOut func(b *batch, k *fold.Kernel) []launch) {
	b := r.newBatch()
	for _, k := range r.allKernels() {
		b.checkLaunches(nameOf(k), layOut(b, k), func(got, want []byte) error { return foldtest.Diff(got, want, k, false) })
	}
}

// oneKernelCounts returns the numbers of sources to try in a call that is a single kernel.
func (r *fixture) oneKernelCounts() []int {
	if r.small {
		return []int{1, 5}
	}
	return upTo(driver.MaxOperands + 1)[1:]
}

// A partPlacement says where the destination of a part is.
type partPlacement string

const (
	asSkewed    partPlacement = "apart, at its own skew"
	asItsPart   partPlacement = "apart, aligned as its part of the first source"
	overItsPart partPlacement = "its part of a source"
)

type partsShape struct {
	sourceSet
	parts     []driver.Part
	placement partPlacement
}

// unevenParts returns n parts that begin at many offsets within a vector, with a gap before every third.
func unevenParts(k *fold.Kernel, n, seed int) (parts []driver.Part) {
	lanes, first := 16/k.Type.Size, 0
	for i := range n {
		if (i+seed)%3 == 0 {
			first++
		}
		count := cyclic([]int{3*lanes + 1, 1, 2 * lanes, 6*lanes - 1, 2}, i+seed)
		parts, first = append(parts, driver.Part{First: first, Count: count}), first+count
	}
	if seed%2 == 1 {
		slices.Reverse(parts)
	}
	return parts
}

func partsShapes(k *fold.Kernel, counts []int) (shapes []partsShape) {
	for _, n := range counts {
		shapes = append(shapes,
			partsShape{sourceSet{sources: n, skews: cyclic([][]int{nil, unequalSkews}, n)}, unevenParts(k, n, n), asSkewed},
			partsShape{sourceSet{sources: n, skews: []int{n % 4}}, unevenParts(k, driver.MaxOperands+1-n, n+1), asItsPart},
			partsShape{sourceSet{sources: n, skews: []int{n % 3}}, unevenParts(k, n, n+2), overItsPart})
	}
	// One part is so much longer than the average that a device's threads have to loop.
	lopsided, long := unevenParts(k, 4, 0), driver.Part{First: 300, Count: 600*16/k.Type.Size + 1}
	return append(shapes,
		partsShape{sourceSet{sources: 2}, slices.Insert(lopsided, 2, long), overItsPart},
		partsShape{sourceSet{sources: 3}, []driver.Part{{Count: 40}, {Count: 40}, {First: 17, Count: 30}}, asItsPart},
		partsShape{sourceSet{sources: driver.MaxOperands, arenas: everyMemory}, unevenParts(k, driver.MaxOperands, 0), asItsPart})
}

func (b *batch) layOutParts(k *fold.Kernel, s partsShape, seed int) launch {
	count := 0
	for _, p := range s.parts {
		count = max(count, p.First+p.Count)
	}
	l := launch{shape: s, srcs: b.layOutSources(k, s.sourceSet, count, seed)}
	for i, p := range s.parts {
		var dst place
		switch {
		case s.placement == asSkewed:
			dst = b.locate(k, s.sourceSet, s.sources+i, p.Count)
		case s.placement == asItsPart || k.IsWide():
			skew := l.srcs[0].part(k, p).offset * (k.ResultSize / k.Type.Size) % 16
			dst = b.arenas[cyclic(s.arenas, s.sources+i)].add(p.Count*k.ResultSize, skew)
		default:
			dst = cyclic(l.srcs, i).part(k, p)
		}
		l.dsts, l.want = append(l.dsts, dst), append(l.want, reference(k, l.srcs, p))
	}
	l.queue = func(dsts, srcs []driver.Addr) error {
		parts := slices.Clone(s.parts)
		defer clear(parts) // the back end may not keep them
		return b.owner.stream.FoldParts(k, dsts, srcs, parts)
	}
	return l
}

func testFoldParts(r *fixture) {
	r.checkEveryKernel(func(b *batch, k *fold.Kernel) (launches []launch) {
		for i, s := range partsShapes(k, r.oneKernelCounts()) {
			launches = append(launches, b.layOutParts(k, s, i))
		}
		return launches
	})
}
