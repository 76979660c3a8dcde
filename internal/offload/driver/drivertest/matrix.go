package drivertest

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
)

var (
	sourceCounts = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 70}
	unequalSkews = []int{1, 0, 3, 2, 5}
)

// passes returns every combination of partial sources and destinations.
func passes(ranks int) []fold.Pass {
	return []fold.Pass{
		{Ranks: ranks},
		{Ranks: ranks, ToPartial: true},
		{Ranks: 2*ranks + 1, FromPartial: true},
		{Ranks: ranks, FromPartial: true, ToPartial: true},
	}
}

// inPlacePass returns a pass that gives final results of the size of its sources.
func inPlacePass(k *fold.Kernel, ranks int) fold.Pass {
	return fold.Pass{Ranks: ranks, FromPartial: k.IsWide()}
}

// someVectors is a count that fills more than one warp with vectors and leaves a tail.
func someVectors(k *fold.Kernel) int { return 37*16/k.Type.Size - 1 }

// upTo returns 0 to n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// sourceShapes has each number of sources in each pass, aligned and not.
func sourceShapes(k *fold.Kernel, counts []int, count int) (shapes []shape) {
	for i, sources := range counts {
		for j, pass := range passes(sources) {
			pass.Bypass = (i+j)%2 == 1
			shapes = append(shapes,
				shape{pass: pass, count: count, sources: sources, fresh: 1},
				shape{pass: pass, count: 64/k.Type.Size + 3, sources: sources, fresh: 2, skews: unequalSkews})
		}
	}
	return shapes
}

// lengthShapes ends operands on and beside the edges of vectors, warps and thread blocks.
func lengthShapes(k *fold.Kernel) (shapes []shape) {
	for i, bytes := range []int{16, 32, 48, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768} {
		for beside := -1; beside <= 1; beside++ {
			count := max(1, bytes/k.Type.Size+beside)
			shapes = append(shapes, shape{pass: passes(2)[0], count: count, sources: 2, fresh: 1})
			if bytes <= 8192 {
				pass := cyclic(passes(3), i+beside+1)
				shapes = append(shapes, shape{pass: pass, count: count, sources: 3, fresh: 1, skews: []int{i % 2}})
			}
		}
	}
	return shapes
}

// skewShapes has every offset within a vector: for all operands, and for each alone.
func skewShapes(k *fold.Kernel) (shapes []shape) {
	for skew := 1; skew <= 16/alignment(k, k.Type.Size); skew++ {
		for i, skews := range [][]int{{skew}, {skew, 0, 0}, {0, skew, 0}, {0, 0, skew}} {
			pass := cyclic(passes(2), skew+i)
			shapes = append(shapes,
				shape{pass: passes(2)[0], count: 96/k.Type.Size + skew, sources: 2, fresh: 1, skews: skews},
				shape{pass: pass, count: 80/k.Type.Size + i, sources: 2 + skew%4, fresh: 2, skews: skews})
		}
		// These end before, at and just after the first aligned address.
		head := max(1, (16-skew*alignment(k, k.Type.Size))/k.Type.Size)
		for _, count := range []int{1, max(1, head-1), head, head + 1} {
			shapes = append(shapes, shape{pass: passes(2)[0], count: count, sources: 2, fresh: 1, skews: []int{skew}})
		}
	}
	return shapes
}

// destinationShapes has many destinations, and destinations that are sources.
func destinationShapes(k *fold.Kernel, counts []int) (shapes []shape) {
	count := 160/k.Type.Size + 1
	for i, n := range counts {
		pass := cyclic(passes(n), i)
		shapes = append(shapes, shape{pass: pass, count: count, sources: 1 + i%3, fresh: n})
		for j, inPlace := range [][]int{upTo(n), {0}, {n / 2}, {n - 1}} {
			pass := cyclic(passes(n), i+j)
			if dstSize, srcSize := k.Widths(pass); dstSize != srcSize {
				pass = inPlacePass(k, n)
			}
			s := shape{pass: pass, count: count, sources: n, fresh: j % 2, inPlace: inPlace}
			s.skews = cyclic([][]int{nil, {1}, unequalSkews}, i+j)
			shapes = append(shapes, s)
		}
	}
	return shapes
}

// manyOperandShapes has more operands than a back end may fit into one launch, or into two
// levels of launches.
func manyOperandShapes(k *fold.Kernel) (shapes []shape) {
	for i, sources := range []int{15, 16, 32, 33, 257} {
		pass := cyclic(passes(sources), i)
		shapes = append(shapes, shape{pass: pass, count: 32/k.Type.Size + 1, sources: sources, fresh: 1 + 16*(i%2)})
	}
	return shapes
}

func pinnedShapes(k *fold.Kernel) (shapes []shape) {
	for i, pinned := range [][]bool{{true}, {true, false, false}, {false, false, true}, {false, true}} {
		s := shape{pass: passes(2)[i], count: someVectors(k), sources: 2 + i/3, fresh: 1, pinned: pinned, skews: []int{i % 2}}
		if i == 0 {
			s.pass, s.inPlace = inPlacePass(k, 2), []int{1}
		}
		shapes = append(shapes, s)
	}
	return shapes
}

// divisorShapes gives Avg divisors that its element type cannot hold, or not exactly.
func divisorShapes(k *fold.Kernel) (shapes []shape) {
	if k.Code != fold.Avg {
		return nil
	}
	for i, ranks := range []int{1, 3, 127, 128, 255, 256, 300, 2049, 65536, 70001, 1<<24 + 1, 1<<31 - 1} {
		pass := fold.Pass{Ranks: ranks, FromPartial: i%2 == 1}
		shapes = append(shapes, shape{pass: pass, count: someVectors(k), sources: 1 + i%3, fresh: 1})
	}
	return shapes
}

func testMatrix(r *fixture) {
	b := r.newBatch()
	calls := 0
	for _, k := range r.allKernels() {
		var shapes []shape
		if r.small {
			shapes = slices.Concat(sourceShapes(k, []int{1, 2, 3, 9}, 48/k.Type.Size+1),
				destinationShapes(k, []int{70})[:2], pinnedShapes(k)[:1])
		} else {
			shapes = slices.Concat(sourceShapes(k, sourceCounts, someVectors(k)), lengthShapes(k), skewShapes(k),
				destinationShapes(k, []int{1, 2, 3, 4, 8, 9, 17, 70}), manyOperandShapes(k), pinnedShapes(k), divisorShapes(k))
		}
		b.check(k, shapes, againstReference)
		calls += len(shapes)
	}
	r.Logf("%d kernels, %d calls", len(r.allKernels()), calls)
}

// testAllocationEdges folds operands that are whole allocations. Canaries show only stray writes,
// whereas here a sanitizer sees stray reads too.
func testAllocationEdges(r *fixture) {
	const count = 67
	blocks := map[int][]driver.Addr{}
	for _, k := range r.some(fold.Builtins()) {
		size := count * k.Type.Size
		for len(blocks[size]) < 4 {
			blocks[size] = append(blocks[size], r.alloc(driver.DeviceMemory, size).Addr)
		}
		dst, addrs := blocks[size][:1], blocks[size][1:]
		var srcs [][]byte
		for i, addr := range addrs {
			srcs = append(srcs, make([]byte, size))
			foldtest.Fill(srcs[i], k, false, uint64(i))
			r.must(r.stream.Upload(addr, srcs[i]))
		}
		for _, n := range []int{2, 3} {
			pass := fold.Pass{Ranks: n}
			r.must(r.stream.Fold(k, pass, dst, addrs[:n], count))
			if err := againstReference(k, pass, srcs[:n], [][]byte{r.download(dst[0], size)}); err != nil {
				r.Errorf("%s, %d sources: %v", nameOf(k), n, err)
			}
		}
	}
}

// testHostAgainstDevice checks that the host, at every SIMD level, gives the device's bits.
func testHostAgainstDevice(r *fixture) {
	r.Logf("host levels: %v", fold.Levels())
	active := fold.Active().String()
	atEnd(r.T, func() error { return fold.SetLevel(active) })
	counts := sourceCounts
	if r.small {
		counts = []int{2, 5}
	}
	b := r.newBatch()
	for _, k := range r.allKernels() {
		shapes := sourceShapes(k, counts, r.scale(300, 600, 1100)/k.Type.Size+1)
		if !r.small {
			// The host treats long operands differently.
			for sources := 2; sources <= 3; sources++ {
				shapes = append(shapes, shape{pass: passes(sources)[0], count: 40000/k.Type.Size + 1, sources: sources, fresh: 1, skews: []int{sources % 2}})
			}
		}
		b.check(k, shapes, againstHost)
	}
}

func againstHost(k *fold.Kernel, pass fold.Pass, srcs, results [][]byte) (err error) {
	dstSize, _ := k.Widths(pass)
	var pointers []unsafe.Pointer
	for _, src := range srcs {
		pointers = append(pointers, pointer(src))
	}
	for _, level := range fold.Levels() {
		if err := fold.SetLevel(level.String()); err != nil {
			return err
		}
		for _, pass.Bypass = range []bool{false, true} {
			host := filled(len(results[0]), canary)
			k.Fold(pass, []unsafe.Pointer{pointer(host)}, pointers, len(host)/dstSize)
			if wrong := compare(k, pass, results, host); wrong != nil {
				err = errors.Join(err, fmt.Errorf("against the host at level %v, bypass %v: %w", level, pass.Bypass, wrong))
			}
		}
	}
	return err
}

func testUserKernel(r *fixture) {
	k, err := fold.Resolve[uint8](fold.Func("left", func(dst, x, _ []uint8) { copy(dst, x) }))
	r.must(err)
	b := r.allocWith(driver.DeviceMemory, []byte{1, 2, 3})
	err = r.stream.Fold(k, fold.Pass{}, []driver.Addr{b.Addr}, []driver.Addr{at(b, 1), at(b, 2)}, 1)
	if !errors.Is(err, driver.ErrUnsupported) {
		r.Errorf("got %v, want ErrUnsupported", err)
	}
	r.must(double(r.stream, b.Addr, b.Addr, 3))
	r.expect("the next fold", b.Addr, []byte{2, 4, 6})
}
