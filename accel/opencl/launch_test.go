package opencl

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
	"github.com/gompirun/gompi/internal/sys/dl"
)

func TestArgumentsFitEveryDevice(t *testing.T) {
	sizes := []uintptr{unsafe.Sizeof(clc.FoldArgs{}), unsafe.Sizeof(clc.MoveArgs{}), unsafe.Sizeof(clc.BoxArgs{})}
	if slices.Max(sizes) > 1024 || len(clc.MoveArgs{}.Addresses) > clc.MaxAddresses {
		t.Errorf("the arguments have %v bytes", sizes)
	}
}

func TestManyFoldsAndMovesShareALaunch(t *testing.T) {
	const n, size = 57, 32
	r, k := newFixture(t, needDevices(t)[0]), byteSum(t)
	x := r.allocWith(driver.DeviceMemory, bytes.Repeat([]byte{1}, 2*n*size))
	list, moves, operands := driver.List{Dsts: 1, Srcs: 2}, []driver.Move(nil), []driver.Addr(nil)
	for at := x; at < x+n*size; at += size {
		list.Counts, list.Operands = append(list.Counts, size), append(list.Operands, at, at, at)
		moves, operands = append(moves, driver.Move{Size: size, Srcs: 1, Dsts: 1}), append(operands, at, at+n*size)
	}
	expectLaunches := func(what string, want int64, queue func() error) {
		t.Helper()
		before := r.device.kernels.launched.Load()
		must(t, queue())
		if got := r.device.kernels.launched.Load() - before; got != want {
			t.Errorf("%s take %d launches, want %d", what, got, want)
		}
	}
	expectLaunches("57 vectors", 3, func() error { return r.stream.FoldList(k, fold.Pass{}, &list) })
	if row := r.stream.(*stream).foldArgs.Rows[:kernelplan.ExtentWords]; !slices.Equal(row, []uint64{0, 2, 0}) {
		t.Errorf("an aligned vector is cut into %v, want two packets", row)
	}
	expectLaunches("57 moves", 3, func() error { return r.stream.Move(moves, operands) })
	expectLaunches("two parts", 1, func() error {
		return r.stream.FoldParts(k, []driver.Addr{x, x + 1}, []driver.Addr{x}, []driver.Part{{Count: 1}, {First: 1, Count: 1}})
	})
	if got := r.download(x, 2*n*size); !bytes.Equal(got, bytes.Repeat([]byte{2}, len(got))) {
		t.Errorf("the result is %v", got)
	}
}

func TestOnlyAGPUHasAKernelForTwoSources(t *testing.T) {
	gpu, cpu := newDevice(&hardware{maxGroup: 1024}, 0), newDevice(&hardware{isCPU: true}, 0)
	if got := []form{gpu.formFor(2), gpu.formFor(3), cpu.formFor(2)}; !slices.Equal(got, []form{pairForm, foldForm, foldForm}) {
		t.Errorf("the forms are %v", got)
	}
}

// The pinned operand is longer than the memory for copies, and starts at an odd place.
func TestPinnedOperandsAreCopiedOnlyWithoutUSM(t *testing.T) {
	const size = copiesLimit + 1001
	r := newFixture(t, needDevices(t)[0])
	data := bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, 7}, size/7+1)[:size]
	x := []driver.Addr{r.allocWith(driver.PinnedMemory, data) + 3}
	must(t, r.stream.Fold(byteSum(t), fold.Pass{}, x, append(x, x...), size-4))
	for i := 3; i < size-1; i++ {
		data[i] *= 2
	}
	if !bytes.Equal(r.download(x[0]-3, size), data) {
		t.Error("the sum is wrong")
	}
	s := r.stream.(*stream)
	if s.copies.Size > copiesLimit || (s.copies.Size == 0) != r.device.hasUSM || s.foldArgs.Rows[1] == 0 {
		t.Errorf("the stream has %d bytes for copies, and the last piece had %d packets", s.copies.Size, s.foldArgs.Rows[1])
	}
}

// The launches of a held stream are submitted later, while those of another stream use the same kernel.
func TestHeldLaunchesKeepTheirOperands(t *testing.T) {
	const rounds, launches = 200, 5
	d, k := needDevices(t)[0], byteSum(t)
	held, free := newFixture(t, d), newFixture(t, d)
	word := held.allocWith(driver.PinnedMemory, make([]byte, 4))
	operands := map[*fixture]driver.Addr{}
	for _, r := range []*fixture{held, free} {
		operands[r] = r.allocWith(driver.DeviceMemory, []byte{0, 1})
	}
	count := func(r *fixture) {
		x := operands[r]
		for range launches {
			must(t, r.stream.Fold(k, fold.Pass{}, []driver.Addr{x}, []driver.Addr{x, x + 1}, 1))
		}
	}
	for round := uint32(1); round <= rounds; round++ {
		must(t, held.stream.Await(word, round))
		count(held)
		(*atomic.Uint32)(dl.Pointer(uintptr(word))).Store(round)
		d.Poll(word)
		count(free)
	}
	for r, x := range operands {
		if got := r.download(x, 1)[0]; got != rounds*launches%256 {
			t.Errorf("a stream has counted to %d", got)
		}
	}
}

func TestAStreamThatNobodyWaitsForKeepsFewEvents(t *testing.T) {
	s, c := newFixture(t, needDevices(t)[0]).stream.(*stream), begin()
	for range 4 * checkEvery {
		s.queueMarker(c)
		c.do(clFinish, s.queue)
	}
	must(t, c.end())
	if kept := s.progress.pending.Len(); kept >= checkEvery {
		t.Errorf("it keeps %d events", kept)
	}
}
