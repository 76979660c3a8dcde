package grid_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
)

// randomStrides returns strides with gaps, for axes in any order, and the length of an array that has them.
func randomStrides(random *rand.Rand, size []int) (stride []int, length int) {
	stride, length = make([]int, len(size)), 1
	for _, axis := range random.Perm(len(size)) {
		stride[axis] = length
		length *= size[axis] + random.IntN(2)
	}
	return stride, length
}

// indices returns the index of each element of a box.
func indices(size, stride []int) []int {
	all := []int{0}
	for axis, n := range size {
		var more []int
		for _, first := range all {
			for i := range n {
				more = append(more, first+i*stride[axis])
			}
		}
		all = more
	}
	return all
}

func TestABoxIsCopiedBetweenAnyMemoryAndWithinOneBuffer(t *testing.T) {
	s := seed.Fresh(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
			random, memory := rand.New(rand.NewPCG(s, 0)), ranktest.Memory{Device: openDevice(t, open)}
			operand := func(length int) (ranktest.Operand, []byte) {
				contents := make([]byte, length)
				for i := range contents {
					contents[i] = byte(random.Uint32())
				}
				o, err := memory.Operand(t.Context(), c, ranktest.AllPlaces[random.IntN(len(ranktest.AllPlaces))], 16, contents)
				check(t, err)
				return o, contents
			}
			for round := range 300 {
				size := make([]int, 1+random.IntN(7))
				for axis := range size {
					size[axis] = 1 + random.IntN(3)
				}
				dstStride, dstLength := randomStrides(random, size)
				srcStride, srcLength := randomStrides(random, size)
				length, dstFirst, srcFirst := max(dstLength, srcLength)+3, random.IntN(4), random.IntN(4)
				dst, want := operand(length)
				src, from := dst, slices.Clone(want)
				if round%3 > 0 {
					src, from = operand(length)
				}
				srcIndices := indices(size, srcStride)
				for i, at := range indices(size, dstStride) {
					want[dstFirst+at] = from[srcFirst+srcIndices[i]]
				}
				check(t, grid.Copy(grid.Box[byte]{Data: dst.Buffer.Slice(dstFirst, length), Size: size, Stride: dstStride},
					grid.Box[byte]{Data: src.Buffer.Slice(srcFirst, length), Size: size, Stride: srcStride}))
				check(t, dst.Holds(nil, want), dst.Free())
				if round%3 > 0 {
					check(t, src.Holds(nil, nil), src.Free())
				}
			}
		})
	})
}

func TestACopyWithinADeviceIsOneKernel(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		d := openDevice(t, open)
		b, err := accel.Alloc[float32](d, 2000)
		check(t, err)
		before, size := opaque.Unwrap(d).Counters(), []int{9, 9, 9}
		check(t, grid.Copy(grid.Box[float32]{Data: b.Slice(1000, 2000), Size: size}, grid.Box[float32]{Data: b, Size: size, Stride: []int{100, 10, 1}}), b.Free())
		before.DeviceFolds, before.Within = before.DeviceFolds+1, before.Within+4*9*9*9
		if after := opaque.Unwrap(d).Counters(); after != before {
			t.Errorf("the counters are %+v, want %+v", after, before)
		}
	})
}

func TestASourceMayRepeatAndABoxMayBeEmpty(t *testing.T) {
	got, size := make([]int, 6), []int{3, 2}
	check(t, grid.Copy(grid.Box[int]{Data: accel.Host(got), Size: size}, grid.Box[int]{Data: accel.Host([]int{7, 8}), Size: size, Stride: []int{0, 1}}),
		grid.Copy(grid.Box[int]{Size: []int{5, 0}}, grid.Box[int]{Size: []int{5, 0}, Stride: []int{9, 1}}))
	if fmt.Sprint(got) != "[7 8 7 8 7 8]" {
		t.Errorf("got %v", got)
	}
}

func TestBadBoxesAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	dst, src := make([]int, 6), []int{1, 2, 3, 4, 5, 6}
	refused := func(dstSize, dstStride, srcSize, srcStride []int, words string) error {
		err := grid.Copy(grid.Box[int]{Data: accel.Host(dst), Size: dstSize, Stride: dstStride}, grid.Box[int]{Data: accel.Host(src), Size: srcSize, Stride: srcStride})
		return ranktest.Says(err, nil, "grid: copy", words)
	}
	size, huge := []int{2, 3}, []int{1 << 32, 1 << 32, 1 << 32}
	check(t, refused(size, nil, []int{3, 2}, nil, "dst has the size [2 3] and src has [3 2]"), refused(nil, nil, nil, nil, "the size is []"),
		refused(size, []int{4, 1}, size, nil, "dst: a box of the size [2 3] does not fit in its 6 elements"),
		refused(size, nil, size, []int{1 << 62, 1 << 62}, "src: a box of the size [2 3] does not fit"), refused(huge, nil, huge, nil, "does not fit"),
		refused(size, []int{2, 1}, size, nil, "could have an element twice"), refused(size, nil, size, []int{3}, "src: the strides are [3]"),
		refused(size, []int{3}, size, nil, "dst: the strides are [3]"),
		refused(size, nil, size, []int{3, -1}, "the strides are [3 -1]"), refused([]int{-1}, nil, []int{-1}, nil, "the size is [-1]"))
	if slices.Max(dst) != 0 {
		t.Errorf("dst is %v", dst)
	}
}
