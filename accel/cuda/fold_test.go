package cuda

import (
	"bytes"
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// A shape is the operands of one fold. Operand i starts skew + i*drift items into its slot.
type shape struct {
	sources, destinations, count int
	skew, drift                  int
	inPlace                      bool // the last destination is the first source, where sizes allow
}

// fold runs one shape in arena, and checks the results and that no other byte changes.
func (r fixture) fold(arena driver.Allocation, k *fold.Kernel, pass fold.Pass, s shape) {
	r.tb.Helper()
	dstSize, srcSize := k.Widths(pass)
	slot := (s.count*max(srcSize, dstSize) + 512) &^ 255
	before := bytes.Repeat([]byte{0xa5}, slot*(s.sources+s.destinations))
	place := func(i, size int) int {
		step := size
		if kind := k.Type.Kind; kind == fold.Complex64 || size == 16 {
			step /= 2 // as Go aligns them
		}
		return i*slot + (s.skew+i*s.drift)%16*step
	}
	var srcs, dsts []driver.Addr
	var inputs [][]byte
	for i := range s.sources {
		at := place(i, srcSize)
		inputs = append(inputs, words(s.count*srcSize))
		foldtest.Fill(inputs[i], k, pass.FromPartial, uint64(s.count*1000+i))
		copy(before[at:], inputs[i])
		srcs = append(srcs, arena.Addr+driver.Addr(at))
	}
	for i := range s.destinations {
		dsts = append(dsts, arena.Addr+driver.Addr(place(s.sources+i, dstSize)))
	}
	if s.inPlace && srcSize == dstSize {
		dsts[len(dsts)-1] = srcs[0]
	}
	r.must(r.stream.Upload(arena.Addr, before))
	r.must(r.stream.Fold(k, pass, dsts, srcs, s.count))
	after := r.download(arena.Addr, len(before))

	want := foldtest.Reference(k, pass, inputs)
	for i, dst := range dsts {
		got := after[dst-arena.Addr:][:len(want)]
		if err := foldtest.Diff(got, want, k, pass.ToPartial); err != nil {
			r.tb.Fatalf("%+v, %+v, destination %d: %v", pass, s, i, err)
		}
		copy(before[dst-arena.Addr:], got)
	}
	if !bytes.Equal(after, before) {
		r.tb.Fatalf("%+v, %+v: bytes outside the destinations changed", pass, s)
	}
}

// The conformance suite has the whole matrix. These tests follow the seams of this back end.
func TestEveryNumberOfOperands(t *testing.T) {
	r := newFixture(t)
	arena := r.alloc(driver.DeviceMemory, 16<<20)
	for _, kind := range []fold.Kind{fold.Int8, fold.Float16, fold.Float32, fold.Complex128} {
		for n := 1; n <= 2*maxOperands+1; n++ {
			for i, pass := range foldtest.Passes(n) {
				s := shape{sources: n, destinations: n, count: 700 + n, skew: n, drift: (n + i) % 3 / 2, inPlace: true}
				r.fold(arena, kernel(t, kind, fold.Avg), pass, s)
			}
		}
	}
}

func TestEveryLengthAndOffset(t *testing.T) {
	r := newFixture(t)
	arena := r.alloc(driver.PinnedMemory, 1<<20)
	stride := 1
	if testing.Short() {
		stride = 17
	}
	for _, kind := range []fold.Kind{fold.Uint8, fold.BFloat16, fold.Float8E4M3, fold.Complex64} {
		for count := 0; count <= 257; count += stride {
			for skew := range 16 {
				s := shape{sources: 2 + count%2, destinations: 2, count: count, skew: skew}
				r.fold(arena, kernel(t, kind, fold.Prod), foldtest.Passes(1)[count/2%3], s)
			}
		}
	}
}

func TestLongCompositionRunsInPieces(t *testing.T) {
	r := newFixture(t)
	s := shape{sources: 17, destinations: 2, count: kernelplan.ScratchLimit/2/4 + 777, inPlace: true}
	r.fold(r.alloc(driver.DeviceMemory, 256<<20), kernel(t, fold.BFloat16, fold.Avg), fold.Pass{Ranks: 17}, s)
	if spare := r.device.(*device).temporaries.spare; len(spare) != 1 || spare[0].size > kernelplan.ScratchLimit {
		t.Errorf("the temporaries that were given back are %+v, want one of at most %d bytes", spare, kernelplan.ScratchLimit)
	}
}

// The kernels divide a float32 by a reciprocal and a correction, unless the quotient is tiny.
// The dividends cover every exponent, each with significands from all over its range.
func TestFloat32QuotientsAreTheNearest(t *testing.T) {
	r := newFixture(t)
	dividends := make([]uint32, 1<<20)
	for i := range dividends {
		dividends[i] = uint32(i)<<12 | uint32(i)*2654435761>>20
	}
	src, k := bytesOf(dividends), kernel(t, fold.Float32, fold.Avg)
	x := r.operands(2, len(src))
	r.must(r.stream.Upload(x[1], src))
	for _, ranks := range []int{3, 4, 6, 7, 10, 41, 1000003, 1<<24 - 1, 1 << 62, 3 << 61} {
		pass := fold.Pass{Ranks: ranks}
		r.must(r.stream.Fold(k, pass, x[:1], x[1:], len(dividends)))
		if err := foldtest.Diff(r.download(x[0], len(src)), foldtest.Reference(k, pass, [][]byte{src}), k, false); err != nil {
			t.Errorf("%d ranks: %v", ranks, err)
		}
	}
}

func TestAvgDividesByAnyNumberOfRanks(t *testing.T) {
	r := newFixture(t)
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	src := bytesOf(all)
	x := r.operands(2, len(src))
	r.must(r.stream.Upload(x[1], src))
	for _, k := range fold.Builtins() {
		if k.Code != fold.Avg {
			continue
		}
		for _, ranks := range []int{1, 2, 3, 7, 127, 128, 129, 255, 256, 257, 1000, 21845, 32767, 32768, 32769,
			65535, 65536, 65537, 1<<24 + 1, 1 << 31, 1<<32 - 1, 1 << 32, 1<<32 + 3, math.MaxInt64} {
			pass := fold.Pass{Ranks: ranks}
			r.must(r.stream.Fold(k, pass, x[:1], x[1:], len(src)/k.Type.Size))
			if err := foldtest.Diff(r.download(x[0], len(src)), foldtest.Reference(k, pass, [][]byte{src}), k, false); err != nil {
				t.Errorf("%d ranks: %v", ranks, err)
			}
		}
	}
}
