package drivertest

import (
	"errors"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

type listShape struct {
	sourceSet
	pass    fold.Pass
	dsts    int
	counts  []int
	inPlace bool // the first destination of every other vector is its last source
}

func listShapes(k *fold.Kernel, small bool) []listShape {
	lanes := 16 / k.Type.Size
	short := []int{1, 3*lanes + 1, 2, 40 * lanes, lanes, 7*lanes - 1}
	shapes := []listShape{{sourceSet{sources: 2}, passes(2)[0], 2, short, true}}
	if small {
		return shapes
	}
	for i, pass := range passes(3) {
		shapes = append(shapes, listShape{sourceSet{sources: 3, skews: cyclic([][]int{{1}, unequalSkews}, i)}, pass, 1 + i%2, short, false})
	}
	return append(shapes,
		listShape{sourceSet{sources: 1}, passes(1)[0], 1, short[:1], false},
		listShape{sourceSet{sources: driver.MaxOperands, arenas: everyMemory}, passes(driver.MaxOperands)[0], driver.MaxOperands, short[:3], true},
		// A back end may divide a long vector, aligned or not.
		listShape{sourceSet{sources: 2, skews: []int{1}}, passes(2)[0], 1, []int{5, 2100*lanes + 3}, true},
		listShape{sourceSet{sources: 2, skews: unequalSkews}, passes(2)[0], 1, []int{1030 * lanes, 9}, false})
}

// layOutList returns a launch whose destinations and sources are those of all vectors in turn.
func (b *batch) layOutList(k *fold.Kernel, s listShape, seed int, kernels func() driver.Kernels) launch {
	l := launch{shape: s}
	dstSize, srcSize := k.Widths(s.pass)
	locate := func(operand, count, size int) place {
		return b.arenas[cyclic(s.arenas, operand)].add(count*size, cyclic(s.skews, operand)*alignment(k, size))
	}
	for v, count := range s.counts {
		var data [][]byte
		for i := range s.sources {
			p := locate(i, count, srcSize)
			foldtest.Fill(p.before(), k, s.pass.FromPartial, uint64(seed<<20+v<<8+i))
			l.srcs, data = append(l.srcs, p), append(data, slices.Clone(p.before()))
		}
		want := foldtest.Reference(k, s.pass, data)
		for i := range s.dsts {
			if s.inPlace && i == 0 && v%2 == 0 && dstSize == srcSize {
				l.dsts = append(l.dsts, l.srcs[len(l.srcs)-1])
			} else {
				l.dsts = append(l.dsts, locate(s.sources+i, count, dstSize))
			}
			l.want = append(l.want, want)
		}
	}
	l.queue = func(dsts, srcs []driver.Addr) error {
		list := driver.List{Dsts: s.dsts, Srcs: s.sources, Counts: slices.Clone(s.counts)}
		for v := range s.counts {
			list.Operands = slices.Concat(list.Operands, dsts[v*s.dsts:][:s.dsts], srcs[v*s.sources:][:s.sources])
		}
		defer clear(list.Counts) // the back end may not keep them
		defer clear(list.Operands)
		return kernels().FoldList(k, s.pass, &list)
	}
	return l
}

func testFoldList(r *fixture) {
	b := r.newBatch()
	for _, k := range r.allKernels() {
		for i, s := range listShapes(k, r.small) {
			l := b.layOutList(k, s, i, func() driver.Kernels { return r.stream })
			b.checkLaunches(nameOf(k), []launch{l}, func(got, want []byte) error { return foldtest.Diff(got, want, k, s.pass.ToPartial) })
		}
	}
}

// Under a guard a back end may have fewer blocks than the list has vectors. And one that keeps tables of lists must
// not give that of a pending launch to another.
func testManyLongLists(r *fixture) {
	words, state := r.alloc(driver.PinnedMemory, driver.GuardLine), r.allocWith(driver.DeviceMemory, make([]byte, driver.GuardStateSize(1)))
	r.must(r.stream.Upload(words.Addr, make([]byte, driver.GuardLine)))
	guarded := func() driver.Kernels {
		if !r.has(driver.Guards) {
			return r.stream
		}
		return r.stream.Guarded(driver.Guard{Words: words.Addr, State: state.Addr, Ranks: 1}, 1)
	}
	b := r.newBatch()
	for _, code := range []fold.Code{fold.Sum, fold.Max} {
		k, err := fold.Lookup(fold.Float32, code)
		r.must(err)
		var launches []launch
		for i := range r.scale(4, 8, 150) {
			counts := make([]int, cyclic([]int{r.scale(20, 100, 700), 3, 4}, i))
			for v := range counts {
				counts[v] = 1 + (v+i)*37%90
			}
			launches = append(launches, b.layOutList(k, listShape{sourceSet{sources: 2}, passes(2)[0], 1, counts, true}, i, guarded))
		}
		b.checkLaunches(nameOf(k), launches, func(got, want []byte) error { return foldtest.Diff(got, want, k, false) })
	}
}

func testBadLists(r *fixture) {
	k, err := fold.Lookup(fold.Uint8, fold.Sum)
	r.must(err)
	x := r.allocWith(driver.DeviceMemory, []byte{1, 2, 3}).Addr
	for name, list := range map[string]driver.List{
		"no vector":        {Dsts: 1, Srcs: 1},
		"an empty vector":  {Dsts: 1, Srcs: 1, Counts: []int{0}, Operands: []driver.Addr{x, x}},
		"too few operands": {Dsts: 1, Srcs: 2, Counts: []int{1}, Operands: []driver.Addr{x, x}},
		"too many sources": {Dsts: 1, Srcs: driver.MaxOperands + 1, Counts: []int{1}, Operands: slices.Repeat([]driver.Addr{x}, driver.MaxOperands+2)},
	} {
		if r.stream.FoldList(k, fold.Pass{}, &list) == nil {
			r.Errorf("a list with %s was accepted", name)
		}
	}
	err = r.stream.FoldList(exprtest.Samples()[0], fold.Pass{}, &driver.List{Dsts: 1, Srcs: 1, Counts: []int{1}, Operands: []driver.Addr{x, x}})
	if !errors.Is(err, driver.ErrUnsupported) {
		r.Errorf("a defined operator: got %v, want ErrUnsupported", err)
	}
	r.expect("after the refusals", x, []byte{1, 2, 3})
}
